#include "connect/format/unavailable.hpp"

#include <algorithm>

#include "connect/format/json.hpp"

namespace live_views::connect {
namespace {

constexpr std::string_view kPlaceholder = "__debezium_unavailable_value";

bool is_placeholder_text(std::string_view text) {
  static const std::string forms[] = {std::string(kPlaceholder), to_bytea(kPlaceholder),
                                      to_base64(kPlaceholder), to_hex(kPlaceholder)};
  return std::ranges::find(forms, text) != std::end(forms);
}

/// An array of numbers or times has an element for each of the placeholder's bytes. However they
/// are encoded, they are equal just where those bytes are.
bool spells_placeholder(const Fields& elements) {
  if (elements.size() != kPlaceholder.size()) return false;
  for (std::size_t i = 0; i < elements.size(); ++i) {
    if (elements[i].kind == Kind::kNumber &&
        parse_number<double>(elements[i].text) != kPlaceholder[i])
      return false;
    for (std::size_t other = 0; other < i; ++other) {
      if ((elements[i].text == elements[other].text) != (kPlaceholder[i] == kPlaceholder[other]))
        return false;
    }
  }
  return true;
}

bool is_placeholder_array(std::string_view json) {
  constexpr std::string_view kAsUuid = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
  JsonReader reader;
  const Fields& elements = reader.read(json);
  if (elements.size() != 1) return spells_placeholder(elements);
  return is_placeholder_text(elements[0].text) || elements[0].text == kAsUuid;
}

/// Of hstore, as an object or as the text of one.
bool is_placeholder_map(std::string_view json) {
  static const std::string map =
      concat("{", json_string(kPlaceholder), ":", json_string(kPlaceholder), "}");
  std::string compact(json);
  std::erase_if(compact, is_space);
  return compact == map;
}

}  // namespace

bool is_unavailable(const Field& field) {
  constexpr std::size_t kLongestForm = 4096;
  if (field.text.size() < kPlaceholder.size() || field.text.size() > kLongestForm) return false;
  if (field.kind == Kind::kArray) return is_placeholder_array(field.text);
  return field.text[0] == '{' ? is_placeholder_map(field.text) : is_placeholder_text(field.text);
}

}  // namespace live_views::connect
