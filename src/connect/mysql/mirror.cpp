#include "connect/mysql/mirror.hpp"

#include <algorithm>

#include "connect/format/json.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

bool is_bit_set(std::string_view bitmap, std::size_t index) {
  return bitmap[index / 8] >> index % 8 & 1;
}

/// After a column has been widened upstream, other types refuse what they cannot hold.
bool would_round(std::string_view upstream, std::string_view copy) {
  bool is_float = copy == "real" || copy == "double precision";
  return (is_float &&
          (upstream == "numeric" || (upstream == "double precision" && copy == "real"))) ||
         (copy == "date" && upstream.starts_with("timestamp"));
}

}  // namespace

Mirror::Mirror(Source& source, MysqlConnection& control, MysqlTable upstream,
               const std::string& into)
    : source_(source), control_(control) {
  std::optional<Table> table = Table::find(source.db(), into);
  if (!table) table = Table::create(source.db(), into, upstream.new_columns(), upstream.key);
  loader_ = &source.open(std::move(*table), upstream.key);
  const std::string& copy = loader_->table().identifier;
  if (!source.has_loaded(*loader_) &&
      source.db().execute("SELECT FROM " + copy + " LIMIT 1").rows() > 0) {
    throw std::runtime_error(concat("table ", copy,
                                    " has rows that this source did not load\nHINT: ",
                                    "A snapshot replaces all rows, so empty the table first."));
  }
  redefine(std::move(upstream));
}

void Mirror::redefine(MysqlTable upstream) {
  upstream_ = std::move(upstream);
  const Table& table = loader_->table();
  if (upstream_.key != loader_->key()) {
    throw std::runtime_error("the primary key of " + upstream_.label() +
                             " has changed\nHINT: Change that of " + table.identifier +
                             " too, and start the source again.");
  }
  copied_.clear();
  key_.clear();
  for (std::size_t i = 0; i < upstream_.columns.size(); ++i) {
    const MysqlColumn& column = upstream_.columns[i];
    bool has_copy = table.match(column.name).has_value();
    if (!has_copy && loader_->encoder().skip_unknown_fields) continue;
    if (column.sql_type.empty()) {
      throw std::runtime_error(concat("cannot read the ", column.type, " column ",
                                      excerpt(column.name), " of ", upstream_.label(),
                                      " from the binary log\nHINT: Leave it out of ",
                                      table.identifier, ", and give --skip-unknown-fields."));
    }
    if (!has_copy) {
      throw std::runtime_error(concat("table ", table.identifier, " has no column for ",
                                      excerpt(column.name), " of ", upstream_.label(),
                                      "\nHINT: Add one of type ", column.sql_type,
                                      ", or give --skip-unknown-fields."));
    }
    const Column& copy = table.columns[table.index_of(column.name)];
    if (would_round(column.sql_type, copy.base_type)) {
      throw std::runtime_error(concat("column ", copy.identifier, " of table ", table.identifier,
                                      " would round the values of ", upstream_.label(),
                                      "\nHINT: Change its type to ", column.sql_type, "."));
    }
    copied_.push_back(i);
    if (std::ranges::count(upstream_.key, column.name) > 0) key_.push_back(i);
  }
}

void Mirror::load(MysqlConnection& snapshot) {
  // Unlike TRUNCATE, this leaves the old rows to readers until the new ones commit.
  source_.transaction().execute("DELETE FROM " + loader_->table().identifier);
  std::vector<std::string> expressions;
  expressions.reserve(copied_.size());
  for (std::size_t i : copied_) expressions.push_back(upstream_.columns[i].expression());
  std::string stream = "snapshot of " + upstream_.label();
  std::int64_t count = 0;
  after_.resize(upstream_.columns.size());
  snapshot.scan(concat("SELECT ", join(expressions, ", "), " FROM ", upstream_.identifier()),
                [&](auto values) {
                  for (std::size_t i = 0; i < values.size(); ++i) after_[copied_[i]] = values[i];
                  write(after_, false, stream, ++count);
                  if (count % 10000 == 0) source_.show_progress(std::nullopt);
                });
}

void Mirror::read_image(ByteReader& rows, const std::vector<BinlogColumn>& layout, Image& image) {
  std::string_view nulls = rows.take((layout.size() + 7) / 8);
  image.assign(layout.size(), std::nullopt);
  for (std::size_t i = 0; i < layout.size(); ++i) {
    // Hidden columns, such as those of an index on an expression, come last.
    bool is_unsigned = i < upstream_.columns.size() && upstream_.columns[i].is_unsigned;
    if (!is_bit_set(nulls, i)) image[i] = layout[i].read_value(rows, is_unsigned);
  }
}

void Mirror::apply(const BinlogEvent& event, const std::vector<BinlogColumn>& layout,
                   const BinlogPosition& position) {
  ByteReader rows(event.body);
  if (read_packed_integer(rows) != layout.size() || layout.size() < upstream_.columns.size()) {
    throw SnapshotNeeded("the columns of " + upstream_.label() + " have changed");
  }
  for (int images = event.meaning == BinlogEvent::kUpdate ? 2 : 1; images > 0; --images) {
    std::string_view present = rows.take((layout.size() + 7) / 8);
    for (std::size_t i = 0; i < layout.size(); ++i) {
      if (!is_bit_set(present, i)) throw SnapshotNeeded("a session logged only part of a row");
    }
  }
  while (!rows.empty()) {
    if (event.meaning != BinlogEvent::kInsert) read_image(rows, layout, before_);
    if (event.meaning != BinlogEvent::kDelete) read_image(rows, layout, after_);
    bool is_key_gone =
        event.meaning == BinlogEvent::kDelete ||
        (event.meaning == BinlogEvent::kUpdate &&
         std::ranges::any_of(key_, [&](std::size_t i) { return before_[i] != after_[i]; }));
    if (is_key_gone) write(before_, true, position.file, position.offset);
    if (event.meaning != BinlogEvent::kDelete) write(after_, false, position.file, position.offset);
  }
}

void Mirror::write(Image& image, bool is_deletion, std::string_view stream, std::int64_t position) {
  fields_.clear();
  for (std::size_t i : is_deletion ? key_ : copied_) {
    const MysqlColumn& column = upstream_.columns[i];
    bool has_value = image[i] && column.convert(*image[i], control_);
    fields_.push_back(has_value ? Field{column.name, *image[i], Kind::kText}
                                : Field{column.name, {}});
  }
  json_.clear();
  if (loader_->keeps_dead_letters()) append_json_object(json_, fields_);
  const Fields no_extras;
  Record record{fields_, no_extras, stream, position, json_};
  is_deletion ? loader_->erase(record) : loader_->put(record);
}

}  // namespace live_views::connect
