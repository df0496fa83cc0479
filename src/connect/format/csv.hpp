#pragma once

#include <optional>
#include <string>

#include "connect/format/field.hpp"

namespace live_views::connect {

struct CsvDialect {
  char delimiter = ',';
  bool padded = false;  // spaces around a field are not part of it
  std::optional<std::string> null;
};

/// Where the record that starts `text` has its line end, or npos if that is yet to come.
std::size_t find_csv_end(std::string_view text, const CsvDialect& dialect, char line_end);

/// Reads RFC 4180. A quote is special only at the start of a field, so 5" is an ordinary value.
class CsvReader {
 public:
  CsvDialect dialect;
  std::vector<std::string> names;

  /// The record's unnamed cells, valid until the next call. Throws BadRecord.
  Fields& split(std::string_view record);

  /// The same with names. Gives no field for a record that has only empty cells.
  Fields& read(std::string_view record);

 private:
  std::string_view unquote(std::string_view record, std::size_t& at);

  Fields fields_;
  std::string unquoted_;
};

}  // namespace live_views::connect
