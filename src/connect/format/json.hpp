#pragma once

#include <memory>
#include <string>

#include "connect/format/field.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {

/// Splits one level of a JSON document. Numbers and nested values keep their exact text.
class JsonReader {
 public:
  JsonReader();
  ~JsonReader();

  /// The members of an object, or the unnamed elements of an array, or an unnamed scalar.
  /// Valid until the next call. Throws BadRecord.
  Fields& read(std::string_view json);

  /// The same, but refuses anything but an object.
  Fields& read_object(std::string_view json);

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
  Fields fields_;
};

/// A whole document, for schemas and other small things that are read once.
struct Json {
  std::string name;
  std::string text;
  Kind kind = Kind::kNull;
  std::vector<Json> children;

  static Json parse(std::string_view json);

  /// A missing member is null.
  const Json& operator[](std::string_view member) const;
  std::int64_t integer() const;
};

/// Nesting beyond this is refused wherever it would cost stack.
constexpr int kMaxJsonDepth = 100;

bool is_json_number(std::string_view text);
void append_json_value(std::string& out, const Field& field);
void append_json_object(std::string& out, const Fields& fields);

}  // namespace live_views::connect
