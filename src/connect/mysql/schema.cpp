#include "connect/mysql/schema.hpp"

#include <mysqld_error.h>

#include <algorithm>

#include "connect/format/field.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

constexpr struct {
  std::string_view mysql;
  std::string_view sql;
  std::string_view if_unsigned = sql;
} kMysqlTypes[] = {{"tinyint", "smallint"},
                   {"smallint", "smallint", "integer"},
                   {"mediumint", "integer"},
                   {"int", "integer", "bigint"},
                   {"bigint", "bigint", "numeric(20)"},
                   {"year", "smallint"},
                   {"bit", "numeric(20)"},
                   {"decimal", "numeric"},
                   {"float", "real"},
                   {"double", "double precision"},
                   {"date", "date"},
                   {"time", "interval"},
                   {"datetime", "timestamp"},
                   {"timestamp", "timestamptz"},
                   {"json", "jsonb"},
                   {"char", "text"},
                   {"varchar", "text"},
                   {"tinytext", "text"},
                   {"text", "text"},
                   {"mediumtext", "text"},
                   {"longtext", "text"},
                   {"enum", "text"},
                   {"set", "text"},
                   {"binary", "bytea"},
                   {"varbinary", "bytea"},
                   {"tinyblob", "bytea"},
                   {"blob", "bytea"},
                   {"mediumblob", "bytea"},
                   {"longblob", "bytea"},
                   {"geometry", "bytea"},
                   {"point", "bytea"},
                   {"linestring", "bytea"},
                   {"polygon", "bytea"},
                   {"multipoint", "bytea"},
                   {"multilinestring", "bytea"},
                   {"multipolygon", "bytea"},
                   {"vector", "bytea"}};

/// From a declaration such as enum('a','it''s').
std::vector<std::string> parse_labels(std::string_view declaration) {
  std::vector<std::string> labels;
  bool is_inside = false;
  for (std::size_t at = 0; at + 1 < declaration.size(); ++at) {
    char c = declaration[at];
    if (!is_inside) {
      is_inside = c == '\'';
      if (is_inside) labels.emplace_back();
    } else if (c == '\\' || (c == '\'' && declaration[at + 1] == '\'')) {
      c = declaration[++at];
      labels.back() += c == 'n' ? '\n' : c == 'r' ? '\r' : c == '0' ? '\0' : c;
    } else if (c == '\'') {
      is_inside = false;
    } else {
      labels.back() += c;
    }
  }
  return labels;
}

MysqlColumn describe_column(const MysqlConnection::Row& row) {
  const std::string& declaration = row[2];
  MysqlColumn column{row[0], row[1], "", row[3], {}};
  bool has_labels = column.type == "enum" || column.type == "set";
  column.is_unsigned = !has_labels && declaration.find("unsigned") != declaration.npos;
  for (const auto& type : kMysqlTypes) {
    if (type.mysql == column.type)
      column.sql_type = column.is_unsigned ? type.if_unsigned : type.sql;
  }
  if (column.type == "binary") column.padded_size = parse_number(row[4]).value_or(0);
  if (has_labels) column.labels = parse_labels(declaration);
  // The catalog shows a character of four bytes as a question mark.
  if (has_labels && column.charset == "utf8mb4" && declaration.find('?') != declaration.npos) {
    column.sql_type.clear();
  }
  return column;
}

std::string labels_of(const MysqlColumn& column, std::uint64_t number) {
  if (column.type == "enum") return number == 0 ? "" : column.labels.at(number - 1);
  std::vector<std::string> members;
  for (std::size_t i = 0; i < column.labels.size(); ++i) {
    if (number >> i & 1) members.push_back(column.labels[i]);
  }
  return join(members, ",");
}

bool reads_as_utf8(std::string_view text, const std::string& charset) {
  if (charset.empty() || charset.starts_with("utf8")) return true;
  if (charset.starts_with("utf") || charset == "ucs2" || charset == "swe7") return text.empty();
  return is_ascii(text);
}

/// A logged row has every column, in order, while the catalog lists only those that are granted.
bool may_read_all_columns(MysqlConnection& server, const MysqlTable& table,
                          const std::string& condition) {
  try {
    server.query("SELECT * FROM " + table.identifier() + " LIMIT 0");
  } catch (const MysqlError& error) {
    if (error.code == ER_TABLEACCESS_DENIED_ERROR || error.code == ER_COLUMNACCESS_DENIED_ERROR)
      return false;
    throw;
  }
  // The star leaves out invisible columns.
  return server.query("SELECT count(*) = max(ordinal_position) FROM information_schema.columns" +
                      condition)[0][0] == "1";
}

}  // namespace

std::string MysqlColumn::expression() const {
  std::string identifier = mysql_identifier(name);
  if (!labels.empty() || type == "bit") return concat("CAST(", identifier, " AS UNSIGNED)");
  // A FLOAT is printed with too few digits, as is a DOUBLE that declares them.
  return type == "float" || type == "double" ? identifier + " * 1e0" : identifier;
}

bool MysqlColumn::convert(std::string& value, MysqlConnection& server) const {
  if (!labels.empty()) {
    value = labels_of(*this, parse_number<std::uint64_t>(value).value());
  } else if (sql_type == "bytea") {
    value.resize(std::max(value.size(), padded_size));
    value = to_bytea(value);
  } else if (type == "date" || type == "datetime" || type == "timestamp") {
    if (value.starts_with("0000-00-00")) return false;
    if (type == "timestamp") value += 'Z';
  } else if (!reads_as_utf8(value, charset)) {
    value = server.query(
        concat("SELECT CONVERT(", mysql_literal(value, charset), " USING utf8mb4)"))[0][0];
  }
  return true;
}

MysqlTable MysqlTable::describe(MysqlConnection& server, const std::string& database,
                                const std::string& name) {
  auto is_named = [&](const char* schema_column) {
    return concat(" WHERE ", schema_column, " = ", mysql_literal(database),
                  " AND table_name = ", mysql_literal(name));
  };
  MysqlTable table{database, name, {}, {}, {}};
  auto refuse = [&](const std::string& reason) {
    throw std::runtime_error(concat("cannot follow the MySQL table ", table.label(), ": ", reason));
  };
  auto found = server.query(
      "SELECT table_schema, table_name, table_type, engine FROM information_schema.tables" +
      is_named("table_schema"));
  if (found.empty()) refuse("it does not exist, or the user may not see it");
  table.database = found[0][0];
  table.name = found[0][1];
  if (found[0][2] != "BASE TABLE" || found[0][3] != "InnoDB") {
    refuse("only an ordinary InnoDB table has a consistent snapshot");
  }
  if (!may_read_all_columns(server, table, is_named("table_schema"))) {
    refuse(
        "the user may not read all its columns\nHINT: Grant SELECT on the table. To keep a column "
        "out of the copy, create the copy without it, and give --skip-unknown-fields.");
  }
  // Unlike the catalog of constraints, this needs no more than the right to read the table.
  std::string statement = server.query("SHOW CREATE TABLE " + table.identifier())[0][1];
  for (const std::string& line : split(statement, '\n')) {
    bool is_foreign_key =
        line.starts_with("CONSTRAINT ") && line.find(" FOREIGN KEY ") != line.npos;
    std::string actions = line.substr(line.rfind(')') + 1);
    if (is_foreign_key &&
        (actions.find("CASCADE") != line.npos || actions.find("SET ") != line.npos)) {
      refuse("the binary log does not show the changes that a foreign key makes\nDETAIL: " + line);
    }
  }
  for (const auto& row : server.query(
           "SELECT column_name, data_type, column_type, character_set_name, character_octet_length,"
           " numeric_precision, numeric_scale, column_key = 'PRI' FROM information_schema.columns" +
           is_named("table_schema") + " ORDER BY ordinal_position")) {
    table.columns.push_back(describe_column(row));
    if (row[7] == "1") table.key.push_back(row[0]);
    table.definition += join(row, " ") + '\n';
  }
  if (table.key.empty()) refuse("it has no primary key");
  return table;
}

std::string MysqlTable::identifier() const {
  return mysql_identifier(database) + '.' + mysql_identifier(name);
}

std::vector<NewColumn> MysqlTable::new_columns() const {
  std::vector<NewColumn> created;
  for (const MysqlColumn& column : columns) {
    if (!column.sql_type.empty())
      created.push_back({column_name_for(column.name), column.sql_type});
  }
  return created;
}

}  // namespace live_views::connect
