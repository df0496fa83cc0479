#include "connect/core/record_reader.hpp"

#include <algorithm>

namespace live_views::connect {
namespace {

Spelling spelling_from(cli::Connection& db, const cli::Arguments& arguments, bool is_keyed) {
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
  if (auto encoding = choice(arguments, "binary", "base64, hex")) {
    spelling.binary = encoding == "hex" ? Spelling::kHex : Spelling::kBase64;
  }
  spelling.debezium = arguments.has("envelope");
  spelling.may_be_debezium = is_keyed;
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
      {"envelope", "debezium|flattened", "the records are change events, or the rows from them"},
      {"document", "COLUMN", "also store each JSON record whole, in this column"},
      {"columns", "NAMES", "the fields of CSV that has no header"},
      {"delimiter", "CHARACTER", "what separates the fields of CSV"},
      {"null", "TEXT", "a CSV field that means NULL, beside the empty one"},
      {"encoding", "NAME", "of text that is not UTF-8, such as windows-1252"},
      {"date-order", "dmy|mdy|ymd", "how to read dates such as 01/02/2024"},
      {"decimal", "point|comma", "the decimal mark; any other mark separates thousands"},
      {"binary", "base64|hex", "how JSON strings hold bytes"},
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
  if (name == "parquet" || name == "arrow") return Format::kColumnar;
  return name == "avro" ? Format::kAvro : Format::kJson;
}

RecordReader::RecordReader(Source& source, const cli::Arguments& arguments)
    : source_(source),
      arguments_(arguments),
      has_envelope_(choice(arguments, "envelope", "debezium, flattened") == "debezium"),
      is_keyed_(arguments.has("envelope") || arguments.has("upsert") || arguments.has("key")),
      spelling_(spelling_from(source.db(), arguments, is_keyed_)),
      dialect_{delimiter_from(arguments), false, arguments.value("null")} {
  if (auto encoding = arguments.value("encoding")) transcoder_.emplace(*encoding);
  if (auto table = Table::find(source.db(), arguments.required("into"))) open(std::move(*table));
}

void RecordReader::open(Table table) {
  if (table.columns.empty()) {
    reserved_ = table;
    source_.open(std::move(table), {});
    return;
  }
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
  changes_.emplace(*loader_, document_);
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

void RecordReader::ensure_table(std::vector<NewColumn> columns) {
  if (loader_) return;
  std::erase_if(columns, [&](const NewColumn& column) {
    return is_keyed_ && column.name == column_name_for(kDeletionMark);
  });
  std::vector<std::string> key = split(arguments_.value("key").value_or(""), ',');
  if (key.empty() && is_keyed_) throw cli::UsageError("--key is needed to create the table");
  if (!reserved_)
    return open(Table::create(source_.db(), arguments_.required("into"), columns, key));
  source_.close_tables();
  open(Table::complete(source_.db(), *reserved_, columns, key));
}

void RecordReader::reserve_table() {
  if (!loader_ && !reserved_)
    open(Table::create(source_.db(), arguments_.required("into"), {}, {}));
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
  try {
    switch (format) {
      case Format::kJson: load_json(to_utf8(content), message); break;
      case Format::kColumnar:
      case Format::kAvro: load_json(content, message); break;
      case Format::kText: put_whole(to_utf8(content), Column::kText, message); break;
      case Format::kBytes: put_whole(to_bytea(content), Column::kBytes, message); break;
      case Format::kCsv:
        Fields& cells = csv_.read(to_utf8(content));
        if (cells.empty()) break;
        if (is_keyed_ && !document_) return changes_->put_flattened(cells, "", message);
        loader_->put(message.with(cells));
    }
  } catch (const BadRecord& error) {
    reject(message, error.what());
  }
}

void RecordReader::load(const Fields& fields, const Message& message) {
  document_text_.clear();
  bool needs_json = document_ || has_envelope_ || loader_->keeps_dead_letters();
  if (!needs_json && !is_keyed_) return loader_->put(message.with(fields));
  if (needs_json) append_json_object(document_text_, fields);
  Message quoted = message;
  quoted.raw = document_text_;
  if (has_envelope_) return load(Format::kColumnar, document_text_, quoted);
  if (!is_keyed_) return changes_->put(fields, document_text_, quoted);
  try {
    changes_->put_flattened(flattened_ = fields, document_text_, quoted);
  } catch (const BadRecord& error) {
    reject(quoted, error.what());
  }
}

bool RecordReader::wants(std::string_view field) const {
  return document_ || has_envelope_ || (is_keyed_ && field == kDeletionMark) ||
         loader_->table().match(field);
}

void RecordReader::load_json(std::string_view json, const Message& message) {
  if (document_ && !has_envelope_ && !trim(json).starts_with('{'))
    return changes_->put({}, json, message);
  Fields& fields = message.schema ? json_.read(json, *message.schema) : json_.read(json);
  if (has_envelope_) return changes_->apply(fields, json_, message);
  if (is_keyed_) return changes_->put_flattened(fields, json_.payload(), message);
  changes_->put(fields, json_.payload(), message);
}

void RecordReader::put_whole(std::string_view text, Column::Family family, const Message& message) {
  if (content_columns_.size() != 1 ||
      (family == Column::kBytes && content_columns_[0]->family != family)) {
    throw std::runtime_error(concat(
        "table ", loader_->table().identifier, " needs one ",
        family == Column::kBytes ? "bytea " : "",
        "column for the whole record, and defaults for the others\nHINT: Is --format right?"));
  }
  whole_.assign({{content_columns_[0]->name, text, Kind::kText}});
  loader_->put(message.with(whole_));
}

void RecordReader::erase(const Message& message) {
  if (!is_keyed_)
    return reject(message, "the message has no value; give --upsert if it deletes its key");
  loader_->erase(message.with({}));
}

void RecordReader::reject(const Message& message, std::string_view cause) {
  if (!loader_) {
    throw RecordRefused(
        concat(message.stream, " at ", format_number(message.position), ": ", cause));
  }
  loader_->reject(message.stream, message.position, message.raw, cause);
}

}  // namespace live_views::connect
