#include "connect/format/avro.hpp"

#include <bit>

#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

// Values of no bytes, such as nulls, let a short message stand for any amount of JSON.
constexpr std::size_t kMaxAvroJson = 64 << 20;

constexpr struct {
  std::string_view name;
  std::string_view sql_type;
} kAvroBases[] = {{"null", "text"},   {"boolean", "boolean"}, {"int", "integer"},
                  {"long", "bigint"}, {"float", "real"},      {"double", "double precision"},
                  {"bytes", "bytea"}, {"string", "text"},     {"record", "jsonb"},
                  {"enum", "text"},   {"array", "jsonb"},     {"map", "jsonb"},
                  {"fixed", "bytea"}, {"", "jsonb"}};

std::optional<AvroType::Base> find_avro_base(std::string_view name) {
  for (int base = 0; base < AvroType::kUnion; ++base) {
    if (kAvroBases[base].name == name) return static_cast<AvroType::Base>(base);
  }
  return std::nullopt;
}

std::int64_t read_avro_long(ByteReader& input) {
  std::uint64_t zigzag = input.varint();
  return (zigzag >> 1) ^ -(zigzag & 1);
}

template <class Choice>
const Choice& read_avro_choice(ByteReader& input, const std::vector<Choice>& choices) {
  std::uint64_t index = read_avro_long(input);
  if (index >= choices.size()) throw BadRecord("the Avro data does not fit its schema");
  return choices[index];
}

void append_avro_float(std::string& json, const std::string& text) {
  json += is_json_number(text) ? text : json_string(text);
}

void decode_avro_blocks(const AvroType& type, ByteReader& input, std::string& json, int depth) {
  bool is_map = type.base == AvroType::kMap;
  json += is_map ? '{' : '[';
  std::size_t start = json.size();
  while (std::int64_t count = read_avro_long(input)) {
    if (count < 0) read_avro_long(input);  // the block's size
    for (; count != 0; count += count < 0 ? 1 : -1) {
      if (json.size() > start) json += ',';
      if (is_map) {
        append_json_string(json, input.take(read_avro_long(input)));
        json += ':';
      }
      type.children[0]->decode(input, json, depth);
    }
  }
  json += is_map ? '}' : ']';
}

bool logical_type_fits(const LogicalType& logical, AvroType::Base base) {
  switch (logical.meaning) {
    case LogicalType::kDecimal: return base == AvroType::kBytes || base == AvroType::kFixed;
    case LogicalType::kScaledDecimal: return base == AvroType::kRecord;
    case LogicalType::kJson:
    case LogicalType::kText: return base == AvroType::kString;
    default: return base == AvroType::kInt || base == AvroType::kLong;
  }
}

}  // namespace

const AvroType& AvroType::required() const {
  if (base != kUnion || children.size() != 2) return *this;
  if (children[0]->base == kNull) return *children[1];
  return children[1]->base == kNull ? *children[0] : *this;
}

const AvroType* AvroType::field(std::string_view name) const {
  for (std::size_t i = 0; base == kRecord && i < names.size(); ++i) {
    if (names[i] == name) return &children[i]->required();
  }
  return nullptr;
}

std::string AvroType::sql_type() const {
  const AvroType& type = required();
  return std::string(type.logical ? type.logical->sql_type : kAvroBases[type.base].sql_type);
}

Json AvroType::connect_schema(int depth) const {
  const AvroType& type = required();
  Json schema;
  if (type.logical && type.logical->meaning == LogicalType::kJson) {
    schema.children.push_back({"name", std::string(type.logical->name), Kind::kString, {}});
  }
  if (depth == 0) return schema;
  if (type.base == kArray) {
    schema.children.emplace_back(type.children[0]->connect_schema(depth - 1)).name = "items";
  } else if (type.base == kRecord) {
    Json& fields = schema.children.emplace_back(Json{"fields", "", Kind::kArray, {}});
    for (std::size_t i = 0; i < type.names.size(); ++i) {
      fields.children.push_back(type.children[i]->connect_schema(depth - 1));
      fields.children.back().children.push_back({"field", type.names[i], Kind::kString, {}});
    }
  }
  return schema;
}

void AvroType::decode(ByteReader& input, std::string& json, int depth) const {
  if (++depth > kMaxJsonDepth) throw BadRecord("the Avro data is nested too deeply");
  if (json.size() > kMaxAvroJson) throw BadRecord("the Avro data expands to more than 64 MB");
  switch (base) {
    case kNull: json += "null"; break;
    case kBoolean: json += input.byte() ? "true" : "false"; break;
    case kInt:
    case kLong: {
      std::int64_t value = read_avro_long(input);
      json += logical ? json_string(logical->format(value)) : format_number(value);
      break;
    }
    case kFloat: {
      auto bits = static_cast<std::uint32_t>(input.little_endian(4));
      append_avro_float(json, format_number(std::bit_cast<float>(bits)));
      break;
    }
    case kDouble:
      append_avro_float(json, format_number(std::bit_cast<double>(input.little_endian(8))));
      break;
    case kBytes:
    case kFixed: {
      std::string_view bytes = input.take(base == kFixed ? size : read_avro_long(input));
      json += logical ? format_decimal(bytes, scale) : json_string(to_bytea(bytes));
      break;
    }
    case kString: append_json_string(json, input.take(read_avro_long(input))); break;
    case kEnum: append_json_string(json, read_avro_choice(input, names)); break;
    case kUnion: read_avro_choice(input, children)->decode(input, json, depth); break;
    case kArray:
    case kMap: decode_avro_blocks(*this, input, json, depth); break;
    case kRecord:
      if (logical) {
        std::int64_t own_scale = read_avro_long(input);
        json += format_decimal(input.take(read_avro_long(input)), own_scale);
        break;
      }
      json += '{';
      for (std::size_t i = 0; i < names.size(); ++i) {
        if (i > 0) json += ',';
        append_json_string(json, names[i]);
        json += ':';
        children[i]->decode(input, json, depth);
      }
      json += '}';
  }
}

const AvroType& AvroSchema::resolve(const std::string& name, const std::string& space) {
  if (auto base = find_avro_base(name); base && *base <= AvroType::kString) {
    types_.emplace_back().base = *base;
    return types_.back();
  }
  auto found = named_.find(space + '.' + name);
  if (found == named_.end()) found = named_.find(name);
  if (found == named_.end()) throw BadRecord("the Avro schema has no type " + excerpt(name));
  return *found->second;
}

const AvroType& AvroSchema::add(const Json& schema, const std::string& space) {
  if (schema.kind == Kind::kString) return resolve(schema.text, space);
  if (schema.kind == Kind::kArray) {
    AvroType& type = types_.emplace_back();
    type.base = AvroType::kUnion;
    for (const Json& branch : schema.children) type.children.push_back(&add(branch, space));
    return type;
  }
  if (schema.kind != Kind::kObject) throw BadRecord("the Avro schema lacks a type");
  auto base = find_avro_base(schema["type"].text);
  if (!base) return add(schema["type"], space);

  AvroType& type = types_.emplace_back();
  type.base = *base;
  std::string inner = schema["namespace"].kind == Kind::kString ? schema["namespace"].text : space;
  std::string full_name;
  if (const std::string& name = schema["name"].text; !name.empty()) {
    std::size_t dot = name.rfind('.');
    if (dot != std::string::npos) inner = name.substr(0, dot);
    full_name = inner.empty() ? name : inner + '.' + name.substr(dot + 1);
    named_[full_name] = &type;
  }
  for (const char* member : {"logicalType", "connect.name"}) {
    const LogicalType* logical = LogicalType::find(schema[member].text);
    if (logical && logical_type_fits(*logical, type.base)) type.logical = logical;
  }
  type.scale = schema["scale"].integer();
  type.size = schema["size"].integer();
  for (const Json& symbol : schema["symbols"].children) type.names.push_back(symbol.text);
  if (type.base == AvroType::kArray) type.children.push_back(&add(schema["items"], space));
  if (type.base == AvroType::kMap) type.children.push_back(&add(schema["values"], space));
  if (type.base == AvroType::kRecord) {
    type.names.clear();
    for (const Json& field : schema["fields"].children) {
      type.names.push_back(field["name"].text);
      type.children.push_back(&add(field["type"], inner));
    }
    bool is_scaled_decimal = type.names == std::vector<std::string>{"scale", "value"} &&
                             type.children[0]->base == AvroType::kInt &&
                             type.children[1]->base == AvroType::kBytes;
    if (!type.logical) type.logical = LogicalType::find(full_name);
    if (!is_scaled_decimal || (type.logical && !logical_type_fits(*type.logical, type.base)))
      type.logical = nullptr;
  }
  return type;
}

void append_avro_long(std::string& out, std::int64_t value) {
  std::uint64_t zigzag = static_cast<std::uint64_t>(value) << 1 ^ value >> 63;
  for (; zigzag >= 0x80; zigzag >>= 7) out += static_cast<char>(zigzag | 0x80);
  out += static_cast<char>(zigzag);
}

void append_avro_bytes(std::string& out, std::string_view bytes) {
  append_avro_long(out, bytes.size());
  out += bytes;
}

}  // namespace live_views::connect
