#include "connect/kafka/avro_writer.hpp"

#include <boost/locale/utf.hpp>
#include <cctype>
#include <cstdio>
#include <ctime>
#include <limits>
#include <map>

#include "connect/format/avro.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

constexpr std::int64_t kMicrosecondsInADay = 86400000000;

std::string logical_schema(const char* type, const char* logical, const std::string& more = "") {
  return concat("{\"type\":\"", type, "\",\"logicalType\":\"", logical, "\"", more, "}");
}

/// Avro allows only ASCII letters, digits and underscores. Others are spelled out as Debezium does.
std::string avro_name(std::string_view column) {
  std::string name = is_digit(column[0]) ? "_" : "";
  for (const auto* next = column.begin(); next != column.end();) {
    unsigned code = boost::locale::utf::utf_traits<char>::decode(next, column.end());
    char spelled[16];
    std::snprintf(spelled, sizeof spelled, code < 0x80 ? "%c" : "_u%04x",
                  code >= 0x80 || std::isalnum(code) ? code : '_');
    name += spelled;
  }
  return name;
}

/// From a date or a timestamp as to_jsonb writes it.
std::int64_t microseconds_since_1970(const std::string& text) {
  std::tm parts{};
  double seconds = 0;
  char sign = '+';
  int zone[3] = {};
  if (std::sscanf(text.c_str(), "%d-%d-%dT%d:%d:%lf%c%d:%d:%d", &parts.tm_year, &parts.tm_mon,
                  &parts.tm_mday, &parts.tm_hour, &parts.tm_min, &seconds, &sign, &zone[0],
                  &zone[1], &zone[2]) < 3) {
    throw BadRecord("cannot write " + excerpt(text) + " as a time");
  }
  parts.tm_year = (text.ends_with("BC") ? 1 - parts.tm_year : parts.tm_year) - 1900;
  --parts.tm_mon;
  std::int64_t offset = (sign == '-' ? -1 : 1) * (zone[0] * 3600 + zone[1] * 60 + zone[2]);
  std::int64_t microseconds = 0;
  if (__builtin_mul_overflow(timegm(&parts) - offset + 60, 1000000, &microseconds)) {
    throw BadRecord("the time " + excerpt(text) + " is out of Avro's range");
  }
  return microseconds - 60000000 + __builtin_llround(seconds * 1e6);
}

template <class Integer>
std::int64_t count_since_1970(std::string_view text, std::int64_t microseconds_in_unit) {
  if (text == "infinity") return std::numeric_limits<Integer>::max();
  if (text == "-infinity") return -std::numeric_limits<Integer>::max();
  return microseconds_since_1970(std::string(text)) / microseconds_in_unit;
}

/// Big-endian two's complement of the number times 10^scale.
std::string unscaled_bytes(std::string_view number, int scale) {
  std::string digits(number.substr(number.starts_with('-')));
  std::size_t point = std::min(digits.find('.'), digits.size());
  digits.erase(point, 1).resize(point + scale, '0');
  std::string bytes(digits.size() / 2 + 1, '\0');
  for (char digit : digits) {
    int carry = number.starts_with('-') ? '0' - digit : digit - '0';
    for (std::size_t i = bytes.size(); i-- > 0; carry >>= 8) {
      carry += 10 * static_cast<unsigned char>(bytes[i]);
      bytes[i] = static_cast<char>(carry);
    }
  }
  return bytes;
}

template <class Float>
void append_avro_real(std::string& out, std::string_view text) {
  Float value = parse_number<Float>(text).value();
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

AvroWriter::AvroWriter(cli::Connection& db, const std::string& view,
                       const std::optional<std::string>& columns) {
  cli::Result rows = db.execute(
      "SELECT attname, coalesce(nullif(typbasetype, 0), atttypid)::regtype,"
      " greatest(atttypmod, typtypmod) - 4 FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid"
      " WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped"
      " AND coalesce(attname = ANY ($2::text[]), true) ORDER BY attnum",
      {view, columns});
  for (int i = 0; i < rows.rows(); ++i) {
    std::string_view type = rows.at(i, 1);
    std::int64_t modifier = parse_number(rows.at(i, 2)).value();
    int precision = modifier >> 16;
    int scale = modifier & 0xFFFF;
    auto add = [&](Encoding encoding, std::string schema) {
      members_.push_back({rows.text(i, 0), encoding, std::move(schema), scale});
    };
    if (type == "boolean") {
      add(Encoding::kBoolean, "\"boolean\"");
    } else if (type == "smallint" || type == "integer" || type == "bigint") {
      add(Encoding::kInteger, type == "bigint" ? "\"long\"" : "\"int\"");
    } else if (type == "real") {
      add(Encoding::kFloat, "\"float\"");
    } else if (type == "double precision") {
      add(Encoding::kDouble, "\"double\"");
    } else if (type == "numeric" && modifier > 0 && scale <= precision) {
      add(Encoding::kDecimal, logical_schema("bytes", "decimal",
                                             concat(",\"precision\":", format_number(precision),
                                                    ",\"scale\":", format_number(scale))));
    } else if (type == "date") {
      add(Encoding::kDate, logical_schema("int", "date"));
    } else if (type.starts_with("timestamp with") && type.ends_with("zone")) {
      bool is_local = type == "timestamp without time zone";
      add(Encoding::kTimestamp,
          logical_schema("long", is_local ? "local-timestamp-micros" : "timestamp-micros"));
    } else if (type == "bytea") {
      add(Encoding::kBytes, "\"bytes\"");
    } else {
      add(type == "json" || type == "jsonb" ? Encoding::kJson : Encoding::kText,
          type == "uuid" ? logical_schema("string", "uuid") : "\"string\"");
    }
  }
}

std::string AvroWriter::schema(std::string_view record_name) const {
  std::vector<std::string> fields;
  fields.reserve(members_.size());
  std::map<std::string, std::string> columns;
  for (const Member& member : members_) {
    if (auto [other, is_new] = columns.emplace(avro_name(member.name), member.name); !is_new) {
      throw std::runtime_error(concat("the columns ", excerpt(other->second), " and ",
                                      excerpt(member.name), " would both be ", other->first,
                                      " in Avro\nHINT: Rename one of them in the view."));
    }
    fields.push_back(concat("{\"name\":\"", avro_name(member.name), "\",\"type\":[\"null\",",
                            member.schema, "],\"default\":null}"));
  }
  return concat("{\"type\":\"record\",\"name\":\"", record_name, "\",\"fields\":[",
                join(fields, ","), "]}");
}

void AvroWriter::append(std::string& out, std::string_view row) {
  const Fields& fields = reader_.read_object(row);
  if (fields.size() != members_.size()) throw std::runtime_error("the view's columns have changed");
  for (const Member& member : members_) {
    const Field* value = find_field(fields, member.name);
    if (!value)
      throw std::runtime_error("the view no longer has the column " + excerpt(member.name));
    append_avro_long(out, value->kind != Kind::kNull);
    if (value->kind != Kind::kNull) append_value(out, member, *value);
  }
}

void AvroWriter::append_value(std::string& out, const Member& member, const Field& value) {
  std::string_view text = value.text;
  switch (member.encoding) {
    case Encoding::kBoolean: out += static_cast<char>(text == "true"); break;
    case Encoding::kInteger: append_avro_long(out, parse_number(text).value()); break;
    case Encoding::kFloat: append_avro_real<float>(out, text); break;
    case Encoding::kDouble: append_avro_real<double>(out, text); break;
    case Encoding::kDecimal:
      if (value.kind != Kind::kNumber)
        throw BadRecord("Avro has no decimal for the NaN in " + excerpt(member.name));
      append_avro_bytes(out, unscaled_bytes(text, member.scale));
      break;
    case Encoding::kDate:
      append_avro_long(out, count_since_1970<std::int32_t>(text, kMicrosecondsInADay));
      break;
    case Encoding::kTimestamp:
      append_avro_long(out, count_since_1970<std::int64_t>(text, 1));
      break;
    case Encoding::kBytes: append_avro_bytes(out, from_hex(text.substr(2))); break;
    case Encoding::kJson:
      append_avro_bytes(out, value.kind == Kind::kString ? json_string(text) : text);
      break;
    case Encoding::kText: append_avro_bytes(out, text); break;
  }
}

}  // namespace live_views::connect
