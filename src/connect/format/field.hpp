#pragma once

#include <cstdint>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace live_views::connect {

enum class Kind : std::uint8_t {
  kNull,
  kText,  // as PostgreSQL's input function for the column takes it
  kCell,  // as a person or a spreadsheet wrote it
  kString,
  kBytes,  // `text` is the bytes themselves
  kNumber,
  kBoolean,
  kObject,  // `text` is JSON, as for kArray
  kArray,
  kUnchanged,  // the row keeps the value that it has
};

/// One value of a record, in any format. It points into the memory of whoever decoded it.
struct Field {
  std::string_view name;
  std::string_view text;
  Kind kind = Kind::kNull;
  bool has_schema = false;  // so the strings within an array or an object are read as cells
};

using Fields = std::vector<Field>;

/// Condemns one record, and not the source that it came from.
class BadRecord : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline const Field* find_field(const Fields& fields, std::string_view name) {
  for (const Field& field : fields) {
    if (field.name == name) return &field;
  }
  return nullptr;
}

}  // namespace live_views::connect
