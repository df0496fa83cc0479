#include "connect/arrow/value_text.hpp"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/util/float16.h>

#include <cmath>

#include "connect/format/byte_reader.hpp"
#include "connect/format/logical_type.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

using Id = arrow::Type;

constexpr int kParquetIntervalBytes = 12;

template <class Derived, class Base>
const Derived& as(const Base& base) {
  return static_cast<const Derived&>(base);
}

template <class Value>
Value value_at(const arrow::Array& array, std::int64_t index) {
  return array.data()->GetValues<Value>(1)[index];
}

/// Of a second.
template <class Type>
int digits_of(const arrow::DataType& type) {
  return 3 * static_cast<int>(as<Type>(type).unit());
}

template <class Integer>
Kind append_integer(std::string& out, Integer value) {
  char text[24];
  out.append(text, std::to_chars(text, text + sizeof text, value).ptr - text);
  return Kind::kNumber;
}

template <class Float>
Kind append_float(std::string& out, Float value) {
  if (!std::isfinite(value)) {
    out += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
    return Kind::kString;
  }
  // Data frames keep integers as floats where some are missing, and 1e+06 is no integer to SQL.
  if (value != 0 && value == std::trunc(value) && std::abs(value) < 1e18)
    return append_integer(out, static_cast<std::int64_t>(value));
  out += format_number(value);
  return Kind::kNumber;
}

Kind append_decimal(std::string& out, std::string_view little_endian,
                    const arrow::DecimalType& type) {
  int scale = type.scale();
  if (type.precision() > 18 || scale < 0) {
    out += format_decimal(std::string(little_endian.rbegin(), little_endian.rend()), scale);
    return Kind::kNumber;
  }
  std::size_t size = std::min<std::size_t>(little_endian.size(), 8);
  std::int64_t unscaled = sign_extend(ByteReader(little_endian).little_endian(size), size);
  if (unscaled < 0) out += '-';
  std::size_t start = out.size();
  append_integer(out, unscaled < 0 ? -static_cast<std::uint64_t>(unscaled) : unscaled);
  if (int lacking = scale + 1 - static_cast<int>(out.size() - start); lacking > 0)
    out.insert(start, lacking, '0');
  if (scale > 0) out.insert(out.end() - scale, '.');
  return Kind::kNumber;
}

/// Each part has its sign, so that no IntervalStyle extends one to the next.
Kind append_interval(std::string& out, std::int64_t months, std::int64_t days, std::int64_t count,
                     int digits) {
  out += concat(months < 0 ? "" : "+", format_number(months), " mons ", days < 0 ? "" : "+",
                format_number(days), " days ", count < 0 ? "" : "+");
  append_time(out, count, digits);
  return Kind::kString;
}

template <class Array>
Kind append_view(std::string& out, const arrow::Array& array, std::int64_t index, Kind kind) {
  out += as<Array>(array).GetView(index);
  return kind;
}

}  // namespace

std::string ValueText::sql_type(const arrow::DataType& type) const {
  Id::type id = type.id();
  if (arrow::is_decimal(id)) {
    const auto& decimal = as<arrow::DecimalType>(type);
    return concat("numeric(", format_number(decimal.precision()), ", ",
                  format_number(decimal.scale()), ")");
  }
  for (const auto& child : type.fields()) {
    if (sql_type(*child->type()).empty()) return "";
  }
  switch (id) {
    case Id::BOOL: return "boolean";
    case Id::INT8:
    case Id::UINT8:
    case Id::INT16: return "smallint";
    case Id::UINT16:
    case Id::INT32: return "integer";
    case Id::UINT32:
    case Id::INT64: return "bigint";
    case Id::UINT64: return "numeric(20, 0)";
    case Id::HALF_FLOAT:
    case Id::FLOAT: return "real";
    case Id::DOUBLE: return "double precision";
    case Id::NA:
    case Id::STRING:
    case Id::LARGE_STRING:
    case Id::STRING_VIEW: return "text";
    case Id::FIXED_SIZE_BINARY:
      return has_parquet_intervals && type.byte_width() == kParquetIntervalBytes ? "interval"
                                                                                 : "bytea";
    case Id::BINARY:
    case Id::LARGE_BINARY:
    case Id::BINARY_VIEW: return "bytea";
    case Id::DATE32:
    case Id::DATE64: return "date";
    case Id::TIME32:
    case Id::TIME64: return "time";
    case Id::TIMESTAMP:
      return as<arrow::TimestampType>(type).timezone().empty() ? "timestamp" : "timestamptz";
    case Id::DURATION:
    case Id::INTERVAL_MONTHS:
    case Id::INTERVAL_DAY_TIME:
    case Id::INTERVAL_MONTH_DAY_NANO: return "interval";
    case Id::LIST:
    case Id::LARGE_LIST:
    case Id::LIST_VIEW:
    case Id::LARGE_LIST_VIEW:
    case Id::FIXED_SIZE_LIST: {
      // The lists in a list need not be of one length, as the rows of an array must.
      const arrow::DataType& element = *type.field(0)->type();
      return element.num_fields() > 0 ? "jsonb" : sql_type(element) + "[]";
    }
    case Id::MAP:
    case Id::STRUCT: return "jsonb";
    case Id::DICTIONARY: return sql_type(*as<arrow::DictionaryType>(type).value_type());
    case Id::EXTENSION: {
      const auto& extension = as<arrow::ExtensionType>(type);
      if (extension.extension_name() == "arrow.uuid") return "uuid";
      if (extension.extension_name() == "arrow.json") return "jsonb";
      return sql_type(*extension.storage_type());
    }
    default: return "";
  }
}

Kind ValueText::append(std::string& out, const arrow::Array& array, std::int64_t index) const {
  if (array.IsNull(index)) return Kind::kNull;
  const arrow::DataType& type = *array.type();
  auto int32 = [&] { return value_at<std::int32_t>(array, index); };
  auto int64 = [&] { return value_at<std::int64_t>(array, index); };
  switch (type.id()) {
    case Id::BOOL:
      out += as<arrow::BooleanArray>(array).Value(index) ? "true" : "false";
      return Kind::kBoolean;
    case Id::INT8: return append_integer(out, value_at<std::int8_t>(array, index));
    case Id::UINT8: return append_integer(out, value_at<std::uint8_t>(array, index));
    case Id::INT16: return append_integer(out, value_at<std::int16_t>(array, index));
    case Id::UINT16: return append_integer(out, value_at<std::uint16_t>(array, index));
    case Id::INT32: return append_integer(out, int32());
    case Id::UINT32: return append_integer(out, value_at<std::uint32_t>(array, index));
    case Id::INT64: return append_integer(out, int64());
    case Id::UINT64: return append_integer(out, value_at<std::uint64_t>(array, index));
    case Id::HALF_FLOAT:
      return append_float(
          out, arrow::util::Float16::FromBits(value_at<std::uint16_t>(array, index)).ToFloat());
    case Id::FLOAT: return append_float(out, value_at<float>(array, index));
    case Id::DOUBLE: return append_float(out, value_at<double>(array, index));
    case Id::DECIMAL32:
    case Id::DECIMAL64:
    case Id::DECIMAL128:
    case Id::DECIMAL256:
      return append_decimal(out, as<arrow::FixedSizeBinaryArray>(array).GetView(index),
                            as<arrow::DecimalType>(type));
    case Id::STRING: return append_view<arrow::StringArray>(out, array, index, Kind::kCell);
    case Id::LARGE_STRING:
      return append_view<arrow::LargeStringArray>(out, array, index, Kind::kCell);
    case Id::STRING_VIEW:
      return append_view<arrow::StringViewArray>(out, array, index, Kind::kCell);
    case Id::BINARY: return append_view<arrow::BinaryArray>(out, array, index, Kind::kBytes);
    case Id::LARGE_BINARY:
      return append_view<arrow::LargeBinaryArray>(out, array, index, Kind::kBytes);
    case Id::BINARY_VIEW:
      return append_view<arrow::BinaryViewArray>(out, array, index, Kind::kBytes);
    case Id::FIXED_SIZE_BINARY:
      if (has_parquet_intervals && type.byte_width() == kParquetIntervalBytes) {
        ByteReader parts(as<arrow::FixedSizeBinaryArray>(array).GetView(index));
        std::int64_t months = parts.little_endian(4);
        std::int64_t days = parts.little_endian(4);
        return append_interval(out, months, days, parts.little_endian(4), 3);
      }
      return append_view<arrow::FixedSizeBinaryArray>(out, array, index, Kind::kBytes);
    case Id::DATE32: append_date(out, int32()); return Kind::kString;
    case Id::DATE64: append_date(out, int64() / 86400000); return Kind::kString;
    case Id::TIME32:
      append_time(out, int32(), digits_of<arrow::TimeType>(type));
      return Kind::kString;
    case Id::TIME64:
      append_time(out, int64(), digits_of<arrow::TimeType>(type));
      return Kind::kString;
    case Id::DURATION:
      append_time(out, int64(), digits_of<arrow::DurationType>(type));
      return Kind::kString;
    case Id::TIMESTAMP:
      append_timestamp(out, int64(), digits_of<arrow::TimestampType>(type),
                       !as<arrow::TimestampType>(type).timezone().empty());
      return Kind::kString;
    case Id::INTERVAL_MONTHS: return append_interval(out, int32(), 0, 0, 0);
    case Id::INTERVAL_DAY_TIME: {
      auto value = as<arrow::DayTimeIntervalArray>(array).Value(index);
      return append_interval(out, 0, value.days, value.milliseconds, 3);
    }
    case Id::INTERVAL_MONTH_DAY_NANO: {
      auto value = as<arrow::MonthDayNanoIntervalArray>(array).Value(index);
      return append_interval(out, value.months, value.days, value.nanoseconds, 9);
    }
    case Id::LIST: return append_list<arrow::ListArray>(out, array, index);
    case Id::LARGE_LIST: return append_list<arrow::LargeListArray>(out, array, index);
    case Id::LIST_VIEW: return append_list<arrow::ListViewArray>(out, array, index);
    case Id::LARGE_LIST_VIEW: return append_list<arrow::LargeListViewArray>(out, array, index);
    case Id::FIXED_SIZE_LIST: return append_list<arrow::FixedSizeListArray>(out, array, index);
    case Id::MAP: return append_map(out, as<arrow::MapArray>(array), index);
    case Id::STRUCT: return append_struct(out, as<arrow::StructArray>(array), index);
    case Id::DICTIONARY: {
      const auto& coded = as<arrow::DictionaryArray>(array);
      return append(out, *coded.dictionary(), coded.GetValueIndex(index));
    }
    case Id::EXTENSION: {
      const arrow::Array& storage = *as<arrow::ExtensionArray>(array).storage();
      if (as<arrow::ExtensionType>(type).extension_name() != "arrow.uuid")
        return append(out, storage, index);
      std::string hex = to_hex(as<arrow::FixedSizeBinaryArray>(storage).GetView(index));
      for (int at : {20, 16, 12, 8}) hex.insert(at, "-");
      out += hex;
      return Kind::kString;
    }
    default: throw BadRecord("cannot read values of type " + type.ToString());
  }
}

void ValueText::append_json(std::string& out, const arrow::Array& array, std::int64_t index) const {
  std::size_t start = out.size();
  Kind kind = append(out, array, index);
  if (kind == Kind::kNull) out += "null";
  if (kind != Kind::kCell && kind != Kind::kString && kind != Kind::kBytes) return;
  std::string text = out.substr(start);
  out.resize(start);
  append_json_string(out, kind == Kind::kBytes ? to_bytea(text) : text);
}

template <class List>
Kind ValueText::append_list(std::string& out, const arrow::Array& array, std::int64_t index) const {
  const List& list = as<List>(array);
  out += '[';
  for (std::int64_t i = 0; i < list.value_length(index); ++i) {
    if (i > 0) out += ',';
    append_json(out, *list.values(), list.value_offset(index) + i);
  }
  out += ']';
  return Kind::kArray;
}

Kind ValueText::append_map(std::string& out, const arrow::MapArray& map, std::int64_t index) const {
  out += '{';
  for (std::int64_t i = 0; i < map.value_length(index); ++i) {
    if (i > 0) out += ',';
    std::string key;
    append_json(key, *map.keys(), map.value_offset(index) + i);
    out.append(key.starts_with('"') ? key : json_string(key)) += ':';
    append_json(out, *map.items(), map.value_offset(index) + i);
  }
  out += '}';
  return Kind::kObject;
}

Kind ValueText::append_struct(std::string& out, const arrow::StructArray& array,
                              std::int64_t index) const {
  out += '{';
  for (int i = 0; i < array.num_fields(); ++i) {
    if (i > 0) out += ',';
    append_json_string(out, array.type()->field(i)->name());
    append_json(out += ':', *array.field(i), index);
  }
  out += '}';
  return Kind::kObject;
}

}  // namespace live_views::connect
