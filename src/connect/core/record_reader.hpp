#pragma once

#include "connect/core/change_applier.hpp"
#include "connect/core/options.hpp"
#include "connect/core/source.hpp"
#include "connect/format/connect_json.hpp"
#include "connect/format/csv.hpp"
#include "connect/format/transcoder.hpp"

namespace live_views::connect {

enum class Format { kJson, kCsv, kText, kBytes, kAvro, kColumnar };

/// Decodes messages as the options say, and hands them to the loader of the table in --into.
class RecordReader {
 public:
  /// Opens the table if it exists.
  RecordReader(Source& source, const cli::Arguments& arguments);

  /// Those of `source_options`, and this class's.
  static std::vector<cli::Option> options();
  /// The value of --format, which must be one of those `allowed`, as in "json, csv".
  static std::optional<Format> format_option(const cli::Arguments& arguments,
                                             std::string_view allowed);

  /// Null while the table is missing.
  Loader* loader() { return loader_; }
  bool is_keyed() const { return is_keyed_; }
  /// Whether the table spreads a record over several columns.
  bool has_many_columns() const { return content_columns_.size() > 1; }
  bool has_text_column() const {
    return content_columns_.size() == 1 && content_columns_[0]->family == Column::kText;
  }
  bool has_envelope() const { return has_envelope_; }
  bool has_header() const { return !arguments_.has("no-header") && !arguments_.has("columns"); }

  /// Creates the table if it is missing: with one column for the whole record, or with those given.
  void ensure_table(Format format);
  void ensure_table(std::vector<NewColumn> columns);

  /// Creates a missing table without columns, so that positions can be kept until they are known.
  void reserve_table();

  /// The names of CSV fields that come without a header.
  std::vector<std::string> column_names() const;
  /// As the options give it. Its delimiter is '\0' if they do not.
  const CsvDialect& dialect() const { return dialect_; }
  void use_csv(const CsvDialect& dialect, std::vector<std::string> names);

  /// Applies --encoding. Valid until the next call. Throws BadRecord.
  std::string_view to_utf8(std::string_view text);

  /// Loads `content`, which is the message or has been made from it. Rejects it if it is bad.
  void load(Format format, std::string_view content, Message& message);
  /// The same for a record that comes as fields.
  void load(const Fields& fields, const Message& message);
  /// Whether a field of this name would be stored.
  bool wants(std::string_view field) const;
  /// Deletes the row whose key is in the message's extras.
  void erase(const Message& message);
  void reject(const Message& message, std::string_view cause);

 private:
  void open(Table table);
  void load_json(std::string_view json, const Message& message);
  void put_whole(std::string_view text, Column::Family family, const Message& message);

  Source& source_;
  const cli::Arguments& arguments_;
  bool has_envelope_;
  bool is_keyed_;
  Spelling spelling_;
  CsvDialect dialect_;
  std::optional<Transcoder> transcoder_;
  Loader* loader_ = nullptr;
  std::optional<std::string> document_;  // the column for the whole of a JSON record
  std::vector<const Column*> content_columns_;
  CsvReader csv_;
  ConnectJson json_;
  std::optional<ChangeApplier> changes_;
  std::optional<Table> reserved_;
  Fields whole_;
  Fields flattened_;
  std::string document_text_;
};

}  // namespace live_views::connect
