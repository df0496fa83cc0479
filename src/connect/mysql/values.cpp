// The client library's own decoder misreads the updates of MySQL 9, and does not know its JSON.
#include "connect/mysql/values.hpp"

#include <mysql.h>

#include <bit>
#include <cstdlib>

#include "connect/format/json.hpp"
#include "connect/format/logical_type.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

constexpr std::uint8_t kVectorType = 242;

std::string padded(std::uint64_t number, std::size_t width) {
  std::string text = format_number(number);
  return text.insert(0, width - std::min(width, text.size()), '0');
}

std::string read_integer(ByteReader& row, std::size_t size, bool is_unsigned) {
  std::uint64_t value = row.little_endian(size);
  return is_unsigned ? format_number(value) : format_number(sign_extend(value, size));
}

/// Groups of nine digits in four bytes, with the short groups farthest from the point.
std::string read_decimal(ByteReader& row, int precision, int scale) {
  if (precision < 1 || scale > precision) throw BadRecord("invalid DECIMAL in the binary log");
  auto size_of = [](int digits) { return digits / 9 * 4 + (digits % 9 + 1) / 2; };
  std::string bytes(row.take(size_of(precision - scale) + size_of(scale)));
  bool negative = !(bytes[0] & 0x80);
  bytes[0] ^= 0x80;
  for (char& byte : bytes) byte = negative ? ~byte : byte;
  ByteReader groups(bytes);
  std::string text = "0";
  auto read_group = [&](int digits) {
    if (digits > 0) text += padded(groups.big_endian(size_of(digits)), digits);
  };
  read_group((precision - scale) % 9);
  for (int left = precision - scale; left >= 9; left -= 9) read_group(9);
  text.erase(0, std::min(text.find_first_not_of('0'), text.size() - 1));
  if (scale > 0) text += '.';
  for (int left = scale; left > 0; left -= 9) read_group(std::min(left, 9));
  return negative ? '-' + text : text;
}

// A "packed" date or time has 24 bits of microseconds below its bit fields.

std::string format_packed_time(std::int64_t packed) {
  std::uint64_t size = std::abs(packed);
  std::uint64_t clock = size >> 24;
  return (packed < 0 ? "-" : "") + padded(clock >> 12, 2) + ':' + padded(clock >> 6 & 63, 2) + ':' +
         padded(clock & 63, 2) + '.' + padded(size & 0xFFFFFF, 6);
}

std::string format_date(std::uint64_t year, std::uint64_t month, std::uint64_t day) {
  return padded(year, 4) + '-' + padded(month, 2) + '-' + padded(day, 2);
}

std::string format_packed_datetime(std::uint64_t packed) {
  std::uint64_t date = packed >> 41;
  return format_date((date >> 5) / 13, (date >> 5) % 13, date & 31) + ' ' +
         format_packed_time(packed & ((1ULL << 41) - 1));
}

std::uint64_t microseconds_in_unit(int digits) { return digits > 4 ? 1 : digits > 2 ? 100 : 10000; }

std::uint64_t read_microseconds(ByteReader& row, int digits) {
  return row.big_endian((digits + 1) / 2) * microseconds_in_unit(digits);
}

/// The clock and its fraction are one number, biased so that its bytes sort.
std::string read_time(ByteReader& row, int digits) {
  int bits = 8 * ((std::min(digits, 6) + 1) / 2);
  std::int64_t value = row.big_endian(3 + bits / 8) - (0x800000LL << bits);
  std::int64_t size = std::abs(value);
  std::int64_t fraction = (size & ((1 << bits) - 1)) * microseconds_in_unit(digits);
  std::int64_t packed = (size >> bits << 24) + fraction;
  return format_packed_time(value < 0 ? -packed : packed);
}

std::string json_double(double value) {
  bool is_whole = std::abs(value) < 1e15 && value == static_cast<std::int64_t>(value);
  return is_whole ? format_number(static_cast<std::int64_t>(value)) + ".0" : format_number(value);
}

std::string json_opaque(ByteReader value) {
  std::uint8_t type = value.byte();
  ByteReader content(value.take(value.varint()));
  switch (type) {
    case MYSQL_TYPE_NEWDECIMAL: {
      int precision = content.byte();
      int scale = content.byte();
      return read_decimal(content, precision, scale);
    }
    case MYSQL_TYPE_DATE:
      return json_string(format_packed_datetime(content.little_endian(8)).substr(0, 10));
    case MYSQL_TYPE_DATETIME:
    case MYSQL_TYPE_TIMESTAMP: return json_string(format_packed_datetime(content.little_endian(8)));
    case MYSQL_TYPE_TIME: return json_string(format_packed_time(content.little_endian(8)));
    default:
      return json_string("base64:type" + std::to_string(type) + ':' + to_base64(content.rest()));
  }
}

enum BinaryJsonType : std::uint8_t {
  kSmallObject,
  kLargeObject,
  kSmallArray,
  kLargeArray,
  kLiteral,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kJsonDouble,
  kJsonString,
  kOpaque = 15
};

void append_binary_json(std::string& out, std::uint8_t type, ByteReader value, int depth);

void append_json_container(std::string& out, std::uint8_t type, std::string_view bytes, int depth) {
  bool is_object = type <= kLargeObject;
  std::size_t width = type == kLargeObject || type == kLargeArray ? 4 : 2;
  auto at = [&](std::uint64_t offset) {
    ByteReader reader(bytes);
    reader.take(offset);
    return reader;
  };
  std::uint64_t count = at(0).little_endian(width);
  ByteReader keys = at(2 * width);
  ByteReader values = at(2 * width + (is_object ? count * (width + 2) : 0));
  out += is_object ? '{' : '[';
  for (std::uint64_t i = 0; i < count; ++i) {
    if (i > 0) out += ',';
    if (is_object) {
      ByteReader key = at(keys.little_endian(width));
      append_json_string(out, key.take(keys.little_endian(2)));
      out += ':';
    }
    std::uint8_t inner = values.byte();
    ByteReader entry(values.take(width));
    bool is_inline = inner >= kLiteral && inner <= (width == 4 ? kUint32 : kUint16);
    append_binary_json(out, inner, is_inline ? entry : at(entry.little_endian(width)), depth);
  }
  out += is_object ? '}' : ']';
}

void append_binary_json(std::string& out, std::uint8_t type, ByteReader value, int depth) {
  if (depth > kMaxJsonDepth) throw BadRecord("the JSON is nested too deeply");
  if (type <= kLargeArray) {
    append_json_container(out, type, value.rest(), depth + 1);
  } else if (type == kLiteral) {
    std::uint8_t literal = value.byte();
    out += literal == 0 ? "null" : literal == 1 ? "true" : "false";
  } else if (type <= kUint64) {
    out += read_integer(value, 2 << (type - kInt16) / 2, type % 2 == 0);
  } else if (type == kJsonDouble) {
    out += json_double(std::bit_cast<double>(value.little_endian(8)));
  } else if (type == kJsonString) {
    append_json_string(out, value.take(value.varint()));
  } else if (type == kOpaque) {
    out += json_opaque(value);
  } else {
    throw BadRecord("invalid JSON in the binary log");
  }
}

std::string read_binary_json(ByteReader value) {
  if (value.empty()) return "null";
  std::string json;
  std::uint8_t type = value.byte();
  append_binary_json(json, type, value, 0);
  return json;
}

}  // namespace

BinlogColumn BinlogColumn::read(std::uint8_t type, ByteReader& metadata) {
  BinlogColumn column{type};
  switch (type) {
    case MYSQL_TYPE_VARCHAR:
    case MYSQL_TYPE_BIT:
    case MYSQL_TYPE_NEWDECIMAL:
    case MYSQL_TYPE_STRING:
      column.first = metadata.byte();
      column.second = metadata.byte();
      break;
    case MYSQL_TYPE_FLOAT:
    case MYSQL_TYPE_DOUBLE:
    case MYSQL_TYPE_TIMESTAMP2:
    case MYSQL_TYPE_DATETIME2:
    case MYSQL_TYPE_TIME2:
    case MYSQL_TYPE_JSON:
    case MYSQL_TYPE_BLOB:
    case MYSQL_TYPE_GEOMETRY:
    case kVectorType: column.first = metadata.byte(); break;
    default: break;
  }
  return column;
}

std::string BinlogColumn::read_value(ByteReader& row, bool is_unsigned) const {
  auto read_string = [&](std::size_t size) { return row.take(row.little_endian(size)); };
  switch (type) {
    case MYSQL_TYPE_TINY: return read_integer(row, 1, is_unsigned);
    case MYSQL_TYPE_SHORT: return read_integer(row, 2, is_unsigned);
    case MYSQL_TYPE_INT24: return read_integer(row, 3, is_unsigned);
    case MYSQL_TYPE_LONG: return read_integer(row, 4, is_unsigned);
    case MYSQL_TYPE_LONGLONG: return read_integer(row, 8, is_unsigned);
    case MYSQL_TYPE_FLOAT:
      return format_number(static_cast<double>(
          std::bit_cast<float>(static_cast<std::uint32_t>(row.little_endian(4)))));
    case MYSQL_TYPE_DOUBLE: return format_number(std::bit_cast<double>(row.little_endian(8)));
    case MYSQL_TYPE_NEWDECIMAL: return read_decimal(row, first, second);
    case MYSQL_TYPE_BIT: return format_number(row.big_endian(second + (first > 0)));
    case MYSQL_TYPE_YEAR: {
      int year = row.byte();
      return format_number(year == 0 ? 0 : 1900 + year);
    }
    case MYSQL_TYPE_DATE: {
      std::uint64_t date = row.little_endian(3);
      return format_date(date >> 9, date >> 5 & 15, date & 31);
    }
    case MYSQL_TYPE_TIME2: return read_time(row, first);
    case MYSQL_TYPE_DATETIME2: {
      std::uint64_t packed = (row.big_endian(5) - 0x8000000000) << 24;
      return format_packed_datetime(packed + read_microseconds(row, first));
    }
    case MYSQL_TYPE_TIMESTAMP2: {
      std::uint64_t moment = row.big_endian(4) * 1000000;
      moment += read_microseconds(row, first);
      return moment == 0 ? format_packed_datetime(0) : format_timestamp(moment, 6).substr(0, 26);
    }
    case MYSQL_TYPE_VARCHAR: return std::string(read_string(second > 0 ? 2 : 1));
    case MYSQL_TYPE_STRING:
      if (first == MYSQL_TYPE_ENUM || first == MYSQL_TYPE_SET)
        return read_integer(row, second, true);
      // Two cleared bits of the real type extend the greatest length beyond 255.
      return std::string(read_string((first & 0x30) == 0x30 ? 1 : 2));
    case MYSQL_TYPE_BLOB:
    case MYSQL_TYPE_GEOMETRY:
    case kVectorType: return std::string(read_string(first));
    case MYSQL_TYPE_JSON: return read_binary_json(ByteReader(read_string(first)));
    default:
      throw BadRecord("cannot read columns of type " + std::to_string(type) +
                      " from the binary log; a table with compressed columns, or with dates and "
                      "times from before MySQL 5.6, must be rebuilt without them");
  }
}

}  // namespace live_views::connect
