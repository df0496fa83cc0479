#include "connect/format/connect_json.hpp"

#include "connect/format/logical_type.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

const Json& find_member_schema(const Json& schema, std::string_view field) {
  static const Json unknown;
  for (const Json& type : schema["fields"].children) {
    if (type["field"].text == field) return type;
  }
  return unknown;
}

}  // namespace

Fields& ConnectJson::read(std::string_view json) {
  payload_ = json;
  schema_ = nullptr;
  Fields& fields = outer_.read_object(json);
  if (fields.size() != 2) return fields;
  const Field* schema = find_field(fields, "schema");
  const Field* payload = find_field(fields, "payload");
  if (!schema || !payload || schema->kind != Kind::kObject) return fields;
  if (schema->text != last_schema_.text) last_schema_ = Json::parse(schema->text);
  if (last_schema_["type"].text != "struct") return fields;
  return read(payload->text, last_schema_);
}

Fields& ConnectJson::read(std::string_view payload, const Json& schema) {
  payload_ = payload;
  schema_ = &schema;
  respelled_.clear();
  Fields& fields = inner_.read_object(payload);
  const std::vector<Json>& types = schema["fields"].children;
  for (std::size_t i = 0; i < fields.size() && !types.empty(); ++i) {
    bool is_in_place = i < types.size() && types[i]["field"].text == fields[i].name;
    respell(fields[i], is_in_place ? types[i] : schema_of(fields[i].name));
  }
  return fields;
}

const Json& ConnectJson::schema_of(std::string_view field) const {
  static const Json unknown;
  return find_member_schema(schema_ ? *schema_ : unknown, field);
}

void ConnectJson::respell(Field& field, const Json& type) {
  if (field.kind == Kind::kNull) return;
  const std::string& name = type["name"].text;
  const LogicalType* logical = name.empty() ? nullptr : LogicalType::find(name);
  auto means = [&](LogicalType::Meaning meaning) { return logical && logical->meaning == meaning; };
  auto replace = [&](std::string text, Kind kind) {
    field = {field.name, respelled_.emplace_back(std::move(text)), kind};
  };
  if (field.kind == Kind::kObject && means(LogicalType::kScaledDecimal)) {
    replace(format_scaled_decimal(field.text), Kind::kNumber);
  } else if (field.kind == Kind::kArray && !type["items"].children.empty()) {
    respell_elements(field, type["items"]);
  } else if (field.kind == Kind::kString && means(LogicalType::kJson)) {
    field.kind = Kind::kText;
  } else if (field.kind == Kind::kString && type["type"].text == "bytes") {
    std::string bytes = from_base64(field.text);
    if (!means(LogicalType::kDecimal)) return replace(to_bytea(bytes), Kind::kText);
    replace(format_decimal(bytes, type["parameters"]["scale"].integer()), Kind::kNumber);
  } else if (logical && logical->is_count()) {
    if (auto count = parse_number(field.text)) replace(logical->format(*count), Kind::kText);
  }
}

void ConnectJson::respell_elements(Field& array, const Json& type) {
  JsonReader reader;
  std::string json = "[";
  bool has_text = false;
  for (Field& element : reader.read(array.text)) {
    if (json.size() > 1) json += ',';
    respell(element, type);
    has_text |= element.kind == Kind::kText || element.has_schema;
    append_json_value(json, element);
  }
  array = {array.name, respelled_.emplace_back(json + ']'), Kind::kArray, has_text};
}

std::string format_scaled_decimal(std::string_view json) {
  Json decimal = Json::parse(json);
  if (decimal["value"].kind != Kind::kString || decimal["scale"].kind != Kind::kNumber) {
    throw BadRecord(excerpt(json) + " is not a number");
  }
  return format_decimal(from_base64(decimal["value"].text), decimal["scale"].integer());
}

}  // namespace live_views::connect
