#include "connect/core/record_reader.hpp"

#include <algorithm>

namespace live_views::connect {
namespace {

/// Debezium's stand-in for a large value that an update did not touch, as text and as bytes.
bool is_unavailable(const Field& field) {
  constexpr std::string_view kMark = "__debezium_unavailable_value";
  static const std::string as_bytea = to_bytea(kMark);
  static const std::string as_base64 = to_base64(kMark);
  return field.text == kMark || field.text == as_bytea || field.text == as_base64;
}

bool has_key_changed(const Loader& loader, const Fields& before, const Fields& after) {
  for (const Field& old_value : before) {
    const Field* new_value = find_field(after, old_value.name);
    if (old_value.kind == Kind::kNull || !new_value || new_value->text == old_value.text) continue;
    for (const std::string& column : loader.key()) {
      if (fold_name(column) == fold_name(old_value.name)) return true;
    }
  }
  return false;
}

Spelling spelling_from(cli::Connection& db, const cli::Arguments& arguments) {
  Spelling spelling;
  if (auto order = choice(arguments, "date-order", "dmy, mdy, ymd")) {
    db.execute("SET DateStyle = ISO, " + *order);
    spelling.date_order_known = true;
  }
  if (auto mark = choice(arguments, "decimal", "point, comma")) {
    spelling.decimal_mark = mark == "point" ? '.' : ',';
  }
  if (auto unit = choice(arguments, "epoch", "s, ms, us, ns")) {
    spelling.epoch_digits = unit == "s" ? 0 : unit == "ms" ? 3 : unit == "us" ? 6 : 9;
  }
  spelling.debezium = arguments.has("envelope");
  return spelling;
}

char delimiter_from(const cli::Arguments& arguments) {
  std::optional<std::string> text = arguments.value("delimiter");
  if (!text) return '\0';
  if (text == "tab" || text == "\\t") return '\t';
  if (text->size() != 1 || text->find_first_of("\"\r\n") == 0) {
    throw cli::UsageError("--delimiter takes one character, or \"tab\"");
  }
  return text->front();
}

}  // namespace

std::vector<cli::Option> RecordReader::options() {
  std::vector<cli::Option> options = {
      {"into", "TABLE", "the table to fill, which is created if it is missing"},
      {"upsert", "", "replace the row that has the same key, instead of appending"},
      {"key", "COLUMNS", "upsert by these columns, and not by the primary key"},
      {"envelope", "debezium", "the records are change events"},
      {"document", "COLUMN", "also store each JSON record whole, in this column"},
      {"columns", "NAMES", "the fields of CSV that has no header"},
      {"delimiter", "CHARACTER", "what separates the fields of CSV"},
      {"null", "TEXT", "a CSV field that means NULL, beside the empty one"},
      {"encoding", "NAME", "of text that is not UTF-8, such as windows-1252"},
      {"date-order", "dmy|mdy|ymd", "how to read dates such as 01/02/2024"},
      {"decimal", "point|comma", "the decimal mark; any other mark separates thousands"},
      {"epoch", "s|ms|us|ns", "the unit of times that are numbers since 1970"}};
  for (cli::Option& option : source_options()) options.push_back(std::move(option));
  return options;
}

std::optional<Format> RecordReader::format_option(const cli::Arguments& arguments,
                                                  std::string_view allowed) {
  auto name = choice(arguments, "format", allowed);
  if (!name) return std::nullopt;
  if (name == "csv") return Format::kCsv;
  if (name == "text") return Format::kText;
  if (name == "bytes") return Format::kBytes;
  return name == "avro" ? Format::kAvro : Format::kJson;
}

RecordReader::RecordReader(Source& source, const cli::Arguments& arguments)
    : source_(source),
      arguments_(arguments),
      has_envelope_(choice(arguments, "envelope", "debezium").has_value()),
      is_keyed_(has_envelope_ || arguments.has("upsert") || arguments.has("key")),
      spelling_(spelling_from(source.db(), arguments)),
      dialect_{delimiter_from(arguments), false, arguments.value("null")} {
  if (auto encoding = arguments.value("encoding")) transcoder_.emplace(*encoding);
  if (auto table = Table::find(source.db(), arguments.required("into"))) open(std::move(*table));
}

void RecordReader::open(Table table) {
  std::vector<std::string> key = split(arguments_.value("key").value_or(""), ',');
  if (key.empty() && is_keyed_) key = table.primary_key;
  if (key.empty() && is_keyed_) {
    throw cli::UsageError("table " + table.identifier + " has no primary key, so --key is needed");
  }
  if (auto name = arguments_.value("document"))
    document_ = table.columns[table.index_of(*name)].name;
  loader_ = &source_.open(std::move(table), std::move(key));
  loader_->encoder().spelling = spelling_;
  for (const Column& column : loader_->table().columns) {
    if (!column.has_default && !column.name.starts_with('_')) content_columns_.push_back(&column);
  }
  if (!document_ && content_columns_.size() == 1 && content_columns_[0]->family == Column::kJson) {
    document_ = content_columns_[0]->name;
  }
  loader_->encoder().skip_unknown_fields |= document_.has_value();
}

void RecordReader::ensure_table(Format format) {
  if (format == Format::kText) return ensure_table({{"line", "text"}});
  if (format == Format::kBytes) return ensure_table({{"data", "bytea"}});
  if (!loader_ && is_keyed_) {
    throw std::runtime_error("table " + excerpt(arguments_.required("into")) +
                             " does not exist\nHINT: JSON does not tell the types of its key, so "
                             "create the table first.");
  }
  ensure_table({{arguments_.value("document").value_or("data"), "jsonb"}});
}

void RecordReader::ensure_table(const std::vector<NewColumn>& columns) {
  if (loader_) return;
  std::vector<std::string> key = split(arguments_.value("key").value_or(""), ',');
  if (key.empty() && is_keyed_) throw cli::UsageError("--key is needed to create the table");
  open(Table::create(source_.db(), arguments_.required("into"), columns, key));
}

std::vector<std::string> RecordReader::column_names() const {
  if (auto names = arguments_.value("columns")) return split(*names, ',');
  if (!loader_) throw cli::UsageError("--columns is needed to create the table");
  std::vector<std::string> names;
  for (const Column& column : loader_->table().columns) {
    if (!column.name.starts_with('_')) names.push_back(column.name);
  }
  return names;
}

void RecordReader::use_csv(const CsvDialect& dialect, std::vector<std::string> names) {
  std::vector<NewColumn> columns;
  for (const std::string& name : names) {
    if (!name.empty()) columns.push_back({column_name_for(name), "text"});
  }
  ensure_table(columns);
  csv_.dialect = dialect;
  csv_.names = std::move(names);
  // Spreadsheets use semicolons where the comma is the decimal mark.
  loader_->encoder().spelling.decimal_comma_likely = dialect.delimiter == ';';
}

std::string_view RecordReader::to_utf8(std::string_view text) {
  return transcoder_ ? transcoder_->convert(text) : text;
}

void RecordReader::load(Format format, std::string_view content, Message& message) {
  std::size_t extras = message.extras.size();
  try {
    switch (format) {
      case Format::kJson: load_json(to_utf8(content), message); break;
      case Format::kAvro: load_json(content, message); break;
      case Format::kText: put_whole(to_utf8(content), Column::kText, message); break;
      case Format::kBytes: put_whole(to_bytea(content), Column::kBytes, message); break;
      case Format::kCsv:
        if (const Fields& cells = csv_.read(to_utf8(content)); !cells.empty()) put(cells, message);
    }
  } catch (const BadRecord& error) {
    reject(message, error.what());
  }
  message.extras.resize(extras);
}

void RecordReader::load_json(std::string_view json, Message& message) {
  if (document_ && !has_envelope_ && !trim(json).starts_with('{'))
    return put_object({}, json, message);
  const Fields& fields = json_.read(json);
  if (has_envelope_) return load_change(fields, message);
  put_object(fields, json_.payload(), message);
}

void RecordReader::load_change(const Fields& event, Message& message) {
  const Field* operation = find_field(event, "op");
  if (!operation) throw BadRecord("not a Debezium change event: it has no field \"op\"");
  std::string_view op = operation->text;
  if (op != "c" && op != "r" && op != "u" && op != "d") {
    throw BadRecord("cannot apply a change event whose operation is " + excerpt(op));
  }
  const Field* before = find_field(event, "before");
  const Field* after = find_field(event, "after");
  bool has_before = before && before->kind != Kind::kNull;
  if (op == "d" && !has_before) return erase(message);
  if (op != "d" && !after) throw BadRecord("the change event has no field \"after\"");
  const Fields none;
  const Fields& old_row = has_before ? before_.read(before->text, json_.schema_of("before")) : none;
  Record old_record{old_row, message.extras, message.stream, message.position, message.raw};
  if (op == "d") return loader_->erase(old_record);
  Fields& fields = after_.read(after->text, json_.schema_of("after"));
  if (has_key_changed(*loader_, old_row, fields)) loader_->erase(old_record);
  for (Field& field : fields) {
    if (is_unavailable(field)) field.kind = Kind::kUnchanged;
  }
  put_object(fields, after->text, message);
}

void RecordReader::put_object(const Fields& fields, std::string_view json, Message& message) {
  if (!document_) return put(fields, message);
  whole_.assign({{*document_, json, Kind::kText}});
  std::string folded = fold_name(*document_);
  for (const Field& field : fields) {
    if (fold_name(field.name) != folded) {
      whole_.push_back(field);
    }
  }
  put(whole_, message);
}

void RecordReader::put_whole(std::string_view text, Column::Family family, Message& message) {
  if (content_columns_.size() != 1 ||
      (family == Column::kBytes && content_columns_[0]->family != family)) {
    throw std::runtime_error(concat(
        "table ", loader_->table().identifier, " needs one ",
        family == Column::kBytes ? "bytea " : "",
        "column for the whole record, and defaults for the others\nHINT: Is --format right?"));
  }
  whole_.assign({{content_columns_[0]->name, text, Kind::kText}});
  put(whole_, message);
}

void RecordReader::put(const Fields& fields, const Message& message) {
  loader_->put({fields, message.extras, message.stream, message.position, message.raw});
}

void RecordReader::erase(const Message& message) {
  if (!is_keyed_)
    return reject(message, "the message has no value; give --upsert if it deletes its key");
  loader_->erase({{}, message.extras, message.stream, message.position, message.raw});
}

void RecordReader::reject(const Message& message, std::string_view cause) {
  if (!loader_) {
    throw RecordRefused(
        concat(message.stream, " at ", format_number(message.position), ": ", cause));
  }
  loader_->reject(message.stream, message.position, message.raw, cause);
}

}  // namespace live_views::connect
