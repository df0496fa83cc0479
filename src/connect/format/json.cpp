#include "connect/format/json.hpp"

#include <simdjson.h>

#include <cstring>

#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

namespace ondemand = simdjson::ondemand;

/// In a document without a backslash, a string ends at the next quote, and needs no copy.
std::string_view plain_text(ondemand::raw_json_string string) {
  return {string.raw(), std::strchr(string.raw(), '"')};
}

void read_json_value(Field& field, ondemand::value& value, bool has_escapes) {
  switch (ondemand::json_type type = value.type()) {
    case ondemand::json_type::string:
      field.kind = Kind::kString;
      field.text =
          has_escapes ? value.get_string().value() : plain_text(value.get_raw_json_string());
      return;
    case ondemand::json_type::object:
      field.kind = Kind::kObject;
      field.text = trim(ondemand::object(value).raw_json().value());
      return;
    case ondemand::json_type::array:
      field.kind = Kind::kArray;
      field.text = trim(ondemand::array(value).raw_json().value());
      return;
    default:
      field.text = trim(value.raw_json_token());
      if (type == ondemand::json_type::number && is_json_number(field.text)) {
        field.kind = Kind::kNumber;
      } else if (field.text == "true" || field.text == "false") {
        field.kind = Kind::kBoolean;
      } else if (field.text != "null") {
        throw BadRecord("invalid JSON: " + excerpt(field.text) + " is not a value");
      }
  }
}

Json build_json_tree(const Field& field, int depth) {
  if (depth > kMaxJsonDepth) throw BadRecord("the JSON is nested too deeply");
  Json json{std::string(field.name), std::string(field.text), field.kind, {}};
  if (field.kind == Kind::kObject || field.kind == Kind::kArray) {
    JsonReader reader;
    for (const Field& child : reader.read(field.text)) {
      json.children.push_back(build_json_tree(child, depth + 1));
    }
  }
  return json;
}

}  // namespace

struct JsonReader::Parser {
  ondemand::parser parser;
  std::string padded;
};

JsonReader::JsonReader() : parser_(std::make_unique<Parser>()) {}
JsonReader::~JsonReader() = default;

Fields& JsonReader::read(std::string_view json) {
  json = trim(json);
  bool is_object = json.starts_with('{');
  bool is_scalar = !is_object && !json.starts_with('[');
  std::string& padded = parser_->padded;
  padded.assign(is_scalar ? "[" : "").append(json).append(is_scalar ? "]" : "");
  std::size_t length = padded.size();
  padded.append(simdjson::SIMDJSON_PADDING, ' ');
  bool has_escapes = json.find('\\') != json.npos;
  fields_.clear();
  try {
    ondemand::document document = parser_->parser.iterate(padded.data(), length, padded.size());
    if (is_object) {
      for (auto&& result : document.get_object()) {
        // Copying the member out of its result would stall the processor.
        if (result.error()) throw simdjson::simdjson_error(result.error());
        ondemand::field& member = result.value_unsafe();
        Field& field = fields_.emplace_back();
        field.name = has_escapes ? member.unescaped_key().value() : plain_text(member.key());
        read_json_value(field, member.value(), has_escapes);
      }
    } else {
      for (ondemand::value element : document.get_array()) {
        read_json_value(fields_.emplace_back(), element, has_escapes);
      }
    }
    if (document.current_location().error() == simdjson::SUCCESS ||
        (is_scalar && fields_.size() != 1)) {
      throw BadRecord("invalid JSON: expected exactly one value in " + excerpt(json));
    }
  } catch (const simdjson::simdjson_error& error) {
    throw BadRecord("invalid JSON " + excerpt(json) + ": " + error.what());
  }
  return fields_;
}

Fields& JsonReader::read_object(std::string_view json) {
  if (!trim(json).starts_with('{')) throw BadRecord("not a JSON object: " + excerpt(json));
  return read(json);
}

Json Json::parse(std::string_view json) {
  json = trim(json);
  if (json.starts_with('{')) return build_json_tree({{}, json, Kind::kObject}, 0);
  if (json.starts_with('[')) return build_json_tree({{}, json, Kind::kArray}, 0);
  return build_json_tree(JsonReader().read(json).front(), 0);
}

const Json& Json::operator[](std::string_view member) const {
  static const Json missing;
  for (const Json& child : children) {
    if (child.name == member) return child;
  }
  return missing;
}

std::int64_t Json::integer() const { return parse_number(text).value_or(0); }

bool is_json_number(std::string_view text) {
  std::size_t at = 0;
  auto skip = [&](char one, char other) {
    bool found = at < text.size() && (text[at] == one || text[at] == other);
    at += found;
    return found;
  };
  auto digits = [&] {
    std::size_t start = at;
    while (at < text.size() && is_digit(text[at])) ++at;
    return at > start;
  };
  skip('-', '-');
  if (!skip('0', '0') && !digits()) return false;
  if (skip('.', '.') && !digits()) return false;
  if (skip('e', 'E')) {
    skip('+', '-');
    if (!digits()) return false;
  }
  return at == text.size();
}

void append_json_value(std::string& out, const Field& field) {
  switch (field.kind) {
    case Kind::kNull:
    case Kind::kUnchanged: out += "null"; break;
    case Kind::kText:
    case Kind::kCell:
    case Kind::kString: append_json_string(out, field.text); break;
    case Kind::kBytes: append_json_string(out, to_bytea(field.text)); break;
    default: out += field.text;
  }
}

void append_json_object(std::string& out, const Fields& fields) {
  out += '{';
  for (const Field& field : fields) {
    if (&field != fields.data()) out += ',';
    append_json_string(out, field.name);
    out += ':';
    append_json_value(out, field);
  }
  out += '}';
}

}  // namespace live_views::connect
