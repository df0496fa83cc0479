#pragma once

#include <map>

#include "connect/core/spelling.hpp"

namespace live_views::connect {

/// For each column of a table, whether a row has a value for it ('1'), leaves it to the server
/// ('0'), or keeps that of the stored row with its key ('k').
using Shape = std::string;

struct Record {
  const Fields& fields;
  /// These fill only the columns that exist and that `fields` leave empty.
  const Fields& extras;
  /// Where the record came from and what it was, for errors and dead letters.
  std::string_view stream;
  std::int64_t position = 0;
  std::string_view raw;
};

/// Turns a record's fields into a row of COPY's text format, by name.
class RowEncoder {
 public:
  RowEncoder(const Table& table, std::vector<std::size_t> key)
      : table_(table), key_(std::move(key)) {}

  Spelling spelling;
  bool skip_unknown_fields = false;

  /// Matches the record to the columns, and says which the row has. Throws BadRecord.
  const Shape& match(const Record& record, bool only_key);
  /// Appends the matched row, with no line end. Throws BadRecord.
  void append(std::string& out, const Shape& shape);

  /// The matched row's value in a column. Throws BadRecord.
  std::optional<std::string_view> value(std::size_t index);

 private:
  static constexpr std::size_t kNoColumn = -1;

  struct Match {
    std::string name;
    std::size_t column = kNoColumn;
  };

  std::size_t column_of(std::size_t place, std::string_view name);

  const Table& table_;
  std::vector<std::size_t> key_;
  std::vector<Match> recent_;  // by place: most records repeat the order of the last
  std::map<std::string, std::size_t, std::less<>> known_;
  std::vector<const Field*> values_;
  Shape shape_;
  std::string scratch_;
};

}  // namespace live_views::connect
