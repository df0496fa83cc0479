#include "connect/core/table.hpp"

#include <cctype>

#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

constexpr const char* kColumnsQuery = R"(
  WITH RECURSIVE based (attnum, type, modifier) AS (
    SELECT attnum, atttypid, atttypmod FROM pg_attribute
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    UNION ALL
    SELECT attnum, typbasetype, typtypmod FROM based JOIN pg_type t ON t.oid = type
    WHERE typtype = 'd')
  SELECT attname, format_type(type, modifier), t.typcategory = 'A',
         CASE WHEN item.typcategory = 'S' THEN 'text' ELSE item.typname END,
         atthasdef OR attidentity <> '' OR declared.typdefault IS NOT NULL,
         CASE WHEN adbin::text ~ '^(\{FUNCEXPR [^{]*:funcformat [12] [^{]*)*\{CONST '
              THEN pg_get_expr(adbin, adrelid) END,
         EXISTS (SELECT FROM pg_constraint
                 WHERE conrelid = $1 AND contype = 'p' AND attnum = ANY (conkey)),
         modifier, nullif(item.typrelid, 0)
  FROM based JOIN pg_attribute USING (attnum)
       JOIN pg_type t ON t.oid = type AND t.typtype <> 'd'
       JOIN pg_type declared ON declared.oid = atttypid
       JOIN pg_type item ON item.oid = CASE t.typcategory WHEN 'A' THEN t.typelem ELSE t.oid END
       LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
  WHERE attrelid = $1 ORDER BY attnum)";

Column::Family family_of(std::string_view type) {
  if (type == "text") return Column::kText;
  if (type == "int2" || type == "int4" || type == "int8") return Column::kInteger;
  if (type == "numeric" || type == "float4" || type == "float8") return Column::kNumber;
  if (type == "date") return Column::kDate;
  if (type == "timestamp" || type == "timestamptz") return Column::kTimestamp;
  if (type == "time" || type == "timetz" || type == "interval") return Column::kTime;
  if (type == "json" || type == "jsonb") return Column::kJson;
  if (type == "hstore") return Column::kHstore;
  return type == "bytea" ? Column::kBytes : Column::kOther;
}

void read_columns(cli::Connection& db, Table& table) {
  cli::Result rows = db.execute(kColumnsQuery, {table.oid});
  for (int i = 0; i < rows.rows(); ++i) {
    Column& column = table.columns.emplace_back();
    column.name = rows.text(i, 0);
    column.identifier = db.quote_identifier(column.name);
    column.base_type = rows.text(i, 1);
    column.is_array = rows.at(i, 2) == "t";
    column.family = family_of(rows.at(i, 3));
    column.has_default = rows.at(i, 4) == "t";
    column.modifier = parse_number<int>(rows.at(i, 7)).value();
    if (!rows.is_null(i, 8)) {
      Table composite{rows.text(i, 8), "", {}, {}};
      read_columns(db, composite);
      column.family = Column::kComposite;
      column.members = std::move(composite.columns);
    }
    if (!rows.is_null(i, 5)) {
      cli::Result value = db.execute("SELECT (" + rows.text(i, 5) + ")::" + column.base_type);
      if (!value.is_null(0, 0)) column.constant_default = value.text(0, 0);
    }
    if (rows.at(i, 6) == "t") table.primary_key.push_back(column.name);
  }
}

/// The columns and the key, as CREATE TABLE lists them.
std::vector<std::string> table_elements(cli::Connection& db, const std::string& identifier,
                                        const std::vector<NewColumn>& columns,
                                        const std::vector<std::string>& key) {
  Table wanted{"", identifier, {}, {}};
  std::vector<std::string> parts;
  for (const NewColumn& column : columns) {
    wanted.columns.emplace_back().name = column.name;
    parts.push_back(db.quote_identifier(column.name) + ' ' + column.type);
  }
  std::vector<std::string> key_parts;
  key_parts.reserve(key.size());
  for (const std::string& column : key) {
    key_parts.push_back(db.quote_identifier(columns[wanted.index_of(column)].name));
  }
  if (!key.empty()) parts.push_back("PRIMARY KEY (" + join(key_parts, ", ") + ')');
  return parts;
}

}  // namespace

std::optional<Table> Table::find(cli::Connection& db, const std::string& name) {
  cli::Result found = db.execute(
      "SELECT oid, oid::regclass, relkind IN ('r', 'p') AND relpersistence = 'p'"
      " FROM pg_class WHERE oid = to_regclass($1)",
      {name});
  if (found.rows() == 0) return std::nullopt;
  Table table{found.text(0, 0), found.text(0, 1), {}, {}};
  if (found.at(0, 2) != "t") {
    throw std::runtime_error("cannot load into " + table.identifier +
                             ", which is not an ordinary logged table\nDETAIL: The rows must "
                             "commit with the source's position, and survive a crash with it.");
  }
  read_columns(db, table);
  return table;
}

Table Table::create(cli::Connection& db, const std::string& name,
                    const std::vector<NewColumn>& columns, const std::vector<std::string>& key) {
  std::string identifier =
      db.execute("SELECT string_agg(quote_ident(part), '.') FROM unnest(parse_ident($1)) part",
                 {name})
          .text(0, 0);
  db.execute(concat("CREATE TABLE ", identifier, " (",
                    join(table_elements(db, identifier, columns, key), ", "), ")"));
  return find(db, name).value();
}

Table Table::complete(cli::Connection& db, const Table& empty,
                      const std::vector<NewColumn>& columns, const std::vector<std::string>& key) {
  db.execute(concat("ALTER TABLE ", empty.identifier, " ADD ",
                    join(table_elements(db, empty.identifier, columns, key), ", ADD ")));
  return find(db, empty.identifier).value();
}

std::optional<std::size_t> match_column(const std::vector<Column>& columns, std::string_view name) {
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].name == name) return i;
  }
  std::string folded = fold_name(name);
  std::optional<std::size_t> found;
  for (std::size_t i = 0; i < columns.size() && !folded.empty(); ++i) {
    if (fold_name(columns[i].name) != folded) continue;
    if (found) return std::nullopt;
    found = i;
  }
  return found;
}

std::size_t Table::index_of(std::string_view name) const {
  if (auto index = match(name)) return *index;
  throw std::runtime_error("table " + identifier + " has no column " + excerpt(name));
}

bool Table::has(std::string_view exact_name) const {
  auto index = match(exact_name);
  return index && columns[*index].name == exact_name;
}

std::string column_name_for(std::string_view field) {
  std::string name = field.starts_with('_') ? "_" : "";
  for (unsigned char c : to_lower(field)) {
    if (c >= 0x80 || std::isalnum(c)) {
      name += static_cast<char>(c);
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return name.empty() ? std::string(field) : name;
}

}  // namespace live_views::connect
