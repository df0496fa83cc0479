#pragma once

#include "connect/core/record_reader.hpp"

namespace live_views::connect {

/// How the text of a file or a request divides into records.
class Layout {
 public:
  /// `head` is the start of the text, and all of it if `is_whole`. Without a format, `name` and the
  /// text suggest one. Gives nothing if there is too little text to tell. Throws BadRecord.
  static std::optional<Layout> detect(std::string_view head, bool is_whole, std::string_view name,
                                      std::optional<Format> format, RecordReader& reader);

  Format format() const { return format_; }
  /// What precedes the first record.
  std::size_t start() const { return start_; }
  /// Lines above a CSV header, which are skipped.
  const std::string& title() const { return title_; }
  /// Makes the reader ready for these records.
  void prepare(RecordReader& reader) const;

  struct Cut {
    std::string_view record;
    std::size_t length;  // from the start of the text to what follows the record
    bool is_data;        // and not a blank line or a repeated header
  };

  /// The first record of `text`. Nothing if there is none, or its end is not known yet.
  std::optional<Cut> cut(std::string_view text, bool is_whole) const;
  /// Whether no record begins in `text`.
  bool is_filler(std::string_view text) const;
  char line_end() const { return line_end_; }
  /// Whether a record extends to the end of its line.
  bool is_by_line() const { return format_ != Format::kJson; }
  std::int64_t count_lines(std::string_view text) const;

 private:
  struct Line {
    std::string_view text;
    std::size_t end;
    std::vector<std::string> cells;
    std::size_t filled = 0;
  };

  void detect_json(std::string_view text);
  bool detect_csv(std::string_view head, bool is_whole, RecordReader& reader);
  void name_label_columns(const std::vector<Line>& rows, const Table* table);
  std::vector<Line> first_lines(std::string_view head, bool is_whole, RecordReader& reader) const;

  Format format_ = Format::kText;
  std::size_t start_ = 0;
  char line_end_ = '\n';
  bool is_multiline_json_ = false;
  CsvDialect dialect_;
  std::vector<std::string> names_;
  std::string header_;
  std::string title_;
};

}  // namespace live_views::connect
