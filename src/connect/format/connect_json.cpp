#include "connect/format/connect_json.hpp"

#include "connect/format/logical_type.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {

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
  for (const Json& type : (schema_ ? *schema_ : unknown)["fields"].children) {
    if (type["field"].text == field) return type;
  }
  return unknown;
}

void ConnectJson::respell(Field& field, const Json& type) {
  const std::string& name = type["name"].text;
  const LogicalType* logical = LogicalType::find(name);
  std::optional<std::string> text;
  if (field.kind == Kind::kObject && name == "io.debezium.data.VariableScaleDecimal") {
    Json decimal = Json::parse(field.text);
    text = format_decimal(from_base64(decimal["value"].text), decimal["scale"].integer());
  } else if (field.kind == Kind::kString && type["type"].text == "bytes") {
    std::string bytes = from_base64(field.text);
    text = logical ? format_decimal(bytes, type["parameters"]["scale"].integer()) : to_bytea(bytes);
  } else if (auto count = parse_number(field.text);
             count && logical && logical->meaning < LogicalType::kDecimal) {
    text = logical->format(*count);
  }
  if (text) field = {field.name, respelled_.emplace_back(std::move(*text)), Kind::kText};
}

}  // namespace live_views::connect
