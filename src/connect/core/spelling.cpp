#include "connect/core/spelling.hpp"

#include <algorithm>
#include <cmath>

#include "connect/format/connect_json.hpp"
#include "connect/format/logical_type.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

std::size_t count_digits(std::string_view text) {
  std::size_t count = 0;
  while (count < text.size() && is_digit(text[count])) ++count;
  return count;
}

/// Such as 1/2/2024 and 01.02.24.
bool has_numeric_day_and_month(std::string_view text) {
  for (int part = 0; part < 2; ++part) {
    std::size_t digits = count_digits(text);
    if (digits < 1 || digits > 2 || digits == text.size()) return false;
    text.remove_prefix(digits + 1);
    text = trim(text);
  }
  return true;
}

std::string epoch_to_timestamp(std::string_view number, int digits) {
  std::size_t point = std::min(number.find('.'), number.size());
  std::string fraction(number.substr(std::min(point + 1, number.size())));
  bool is_plain = count_digits(fraction) == fraction.size();
  fraction.resize(std::max(6 - digits, 0), '0');
  auto count = parse_number(std::string(number.substr(0, point)) + fraction);
  if (!count || !is_plain)
    throw BadRecord("cannot read " + excerpt(number) + " as a time since 1970");
  return format_timestamp(*count, std::max(digits, 6));
}

/// Milliseconds that are read as microseconds fall within months of 1970, and microseconds that
/// are read as milliseconds fall beyond the year 9999.
bool is_likely_time(double count, int digits) {
  double days = std::abs(count) / std::pow(10, digits) / 86400;
  return days > 120 && days < 2932897;
}

/// For a count with no schema, from a sender whose unit follows the column's precision.
std::optional<int> choose_epoch_digits(const Spelling& spelling, std::string_view text,
                                       const Column& column) {
  std::optional<int> stated = spelling.epoch_digits;
  std::optional<int> declared;
  if (column.modifier >= 0 && (stated || spelling.debezium)) declared = column.modifier > 3 ? 6 : 3;
  double count = parse_number<double>(text).value_or(0);
  bool is_infinity = std::abs(count) > 9.2233720368e18;
  if (stated == declared || stated == 0 || count == 0) return stated ? stated : declared;
  if (is_infinity) return 6;
  auto is_likely = [&](std::optional<int> digits) {
    return digits && is_likely_time(count, *digits);
  };
  if (is_likely(stated) != is_likely(declared)) return is_likely(stated) ? stated : declared;
  if (!is_likely(3) && !is_likely(6)) return stated ? stated : declared;
  throw BadRecord(
      concat("the unit of the time ", excerpt(text), " is in doubt\nHINT: Declare the column as ",
             "timestamp(3) for milliseconds, or timestamp(6) for microseconds, as it is upstream. ",
             "If the time is still in doubt, give the same unit in --epoch."));
}

std::string_view respell_moment(const Spelling& spelling, const Field& field, const Column& column,
                                std::string& scratch) {
  std::string_view text = trim(field.text);
  std::size_t digits = count_digits(text);
  if (digits == 4 && text.size() >= 10 && text[4] == '-') return text;
  if (!spelling.date_order_known && has_numeric_day_and_month(text)) {
    throw BadRecord("the order of day and month in " + excerpt(text) +
                    " is not known; give --date-order=dmy or mdy");
  }
  if (!is_json_number(text)) return text;
  if (auto days = parse_number(text); days && spelling.debezium && column.family == Column::kDate) {
    return scratch = LogicalType::find("date")->format(*days);
  }
  std::optional<int> unit = spelling.epoch_digits;
  if (field.kind == Kind::kNumber && column.family == Column::kTimestamp) {
    if (spelling.may_be_debezium) unit = choose_epoch_digits(spelling, text, column);
  } else if (auto count = parse_number(text); count && unit && field.kind == Kind::kNumber) {
    if (*count % 86400 != 0 && *count > -1000000 && *count < 3000000) {
      throw BadRecord("the date " + excerpt(text) +
                      " may count days; if it comes from Debezium, give --envelope=flattened");
    }
  }
  if (unit) return scratch = epoch_to_timestamp(text, *unit);
  if (field.kind != Kind::kNumber && digits == 8 && text.size() == 8) return text;
  throw BadRecord("the unit of the time " + excerpt(text) +
                  " is not known; if it counts from 1970, give --epoch=s, ms, us or ns");
}

bool is_thousands_group(std::string_view rest) { return count_digits(rest) == 3; }

std::string_view respell_number(const Spelling& spelling, std::string_view text,
                                std::string& scratch) {
  // Debezium's names, with decimal.handling.mode=string.
  if (text == "POSITIVE_INFINITY") return "Infinity";
  if (text == "NEGATIVE_INFINITY") return "-Infinity";
  if (spelling.decimal_mark == '\0') {
    bool has_comma = false;
    for (char c : text) has_comma |= c == ',';
    if (!has_comma && !spelling.decimal_comma_likely) return text;
    std::size_t point = text.find('.');
    std::string_view whole = text.substr(0, point).substr(text.starts_with('-'));
    if (has_comma || (point != text.npos && is_thousands_group(text.substr(point + 1)) &&
                      !whole.empty() && whole.size() <= 3 && whole[0] != '0')) {
      throw BadRecord("the decimal mark of " + excerpt(text) +
                      " is not known; give --decimal=point or comma");
    }
    return text;
  }
  scratch.clear();
  bool in_fraction = false;
  for (std::size_t at = 0; at < text.size();) {
    std::size_t separator = 0;
    for (std::string_view mark : {",", ".", " ", "'", "\u00a0", "\u202f"}) {
      if (text.substr(at).starts_with(mark)) separator = mark.size();
    }
    if (text[at] == spelling.decimal_mark) {
      in_fraction = true;
      scratch += '.';
    } else if (separator == 0) {
      scratch += text[at];
    } else if (in_fraction || at == 0 || scratch == "0" || scratch == "-0" ||
               !is_thousands_group(text.substr(at + separator))) {
      throw BadRecord(excerpt(text) + " is not a number with the decimal mark that was given");
    }
    at += std::max<std::size_t>(separator, 1);
  }
  return scratch;
}

/// Spreadsheets and data frames write 5.0 for 5.
std::string_view without_zero_fraction(std::string_view number) {
  std::size_t last = number.find_last_not_of('0');
  return last != number.npos && last > 0 && number[last] == '.' ? number.substr(0, last) : number;
}

std::string decode_bytes(const Spelling& spelling, std::string_view text) {
  if (spelling.binary != Spelling::kUnstated)
    return spelling.binary == Spelling::kHex ? from_hex(text) : from_base64(text);
  if (text.empty() || text.find_first_not_of("0123456789abcdef") != text.npos)
    return from_base64(text);
  if (text.size() % 4 != 0) return from_hex(text);
  throw BadRecord("the encoding of " + excerpt(text) +
                  " is not known; give --binary=base64 or hex");
}

std::string_view respell_bytes(std::string_view bytes, const Column& column, std::string& scratch) {
  // Hive and Impala do not mark their strings as such.
  if (column.family == Column::kText) return bytes;
  if (column.family == Column::kJson) return scratch = json_string(to_bytea(bytes));
  return scratch = column.base_type == "uuid" ? to_hex(bytes) : to_bytea(bytes);
}

/// As arrays, composites and hstore all take it.
void append_quoted(std::string& out, std::string_view text) {
  out += '"';
  for (char c : text) out.append(c == '"' || c == '\\', '\\') += c;
  out += '"';
}

Field as_part_of(const Field& whole, Field part) {
  if (whole.has_schema && part.kind == Kind::kString) part.kind = Kind::kCell;
  part.has_schema = whole.has_schema;
  return part;
}

std::string hstore_literal(std::string_view json) {
  JsonReader reader;
  std::string literal;
  for (const Field& member : reader.read_object(json)) {
    if (!literal.empty()) literal += ',';
    append_quoted(literal, member.name);
    literal += member.kind == Kind::kNull ? "=>NULL" : "=>";
    if (member.kind != Kind::kNull) append_quoted(literal, member.text);
  }
  return literal;
}

std::string composite_literal(const Spelling& spelling, const Field& object, const Column& column) {
  JsonReader reader;
  std::vector<std::string> parts(column.members.size());
  std::string scratch;
  for (const Field& member : reader.read(object.text)) {
    std::optional<std::size_t> index = match_column(column.members, member.name);
    if (!index || !parts[*index].empty()) {
      throw BadRecord(
          concat("type ", column.base_type, " has no attribute for ", excerpt(member.name)));
    }
    if (auto text = spelling.respell(as_part_of(object, member), column.members[*index], scratch))
      append_quoted(parts[*index], *text);
  }
  return concat("(", join(parts, ","), ")");
}

std::optional<std::string_view> respell_scalar(const Spelling& spelling, const Field& field,
                                               const Column& column, std::string& scratch) {
  if (field.kind == Kind::kNull) return std::nullopt;
  if (field.kind == Kind::kBytes) return respell_bytes(field.text, column, scratch);
  if (field.kind == Kind::kText || column.family == Column::kText) return field.text;
  std::string_view text = field.kind == Kind::kCell ? trim(field.text) : field.text;
  if (field.kind == Kind::kCell && text.empty()) return std::nullopt;
  switch (column.family) {
    case Column::kInteger:
    case Column::kNumber:
      if (field.kind == Kind::kObject) {
        text = scratch = format_scaled_decimal(text);
      } else if (field.kind != Kind::kNumber) {
        text = respell_number(spelling, text, scratch);
      }
      return column.family == Column::kInteger ? without_zero_fraction(text) : text;
    case Column::kDate:
    case Column::kTimestamp: return respell_moment(spelling, field, column, scratch);
    case Column::kTime:
      if (field.kind != Kind::kNumber) return text;
      throw BadRecord("the unit of " + excerpt(text) +
                      " is not known; load it into a column of numbers");
    case Column::kJson:
      return field.kind == Kind::kString && !spelling.debezium ? scratch = json_string(text) : text;
    case Column::kBytes:
      if (text.starts_with("\\x") || !(spelling.debezium || spelling.binary)) return text;
      return scratch = to_bytea(decode_bytes(spelling, text));
    case Column::kHstore:
      if (!text.starts_with('{') || !text.ends_with('}')) return text;
      return scratch = hstore_literal(text);
    case Column::kComposite:
      if (field.kind != Kind::kObject) return text;
      return scratch = composite_literal(spelling, field, column);
    default: return text;
  }
}

void append_array_literal(const Spelling& spelling, const Field& array, const Column& column,
                          std::string& out, int dimensions) {
  if (dimensions > 6) throw BadRecord("an array cannot have more than 6 dimensions");
  JsonReader reader;
  std::string scratch;
  out += '{';
  for (const Field& part : reader.read(array.text)) {
    Field element = as_part_of(array, part);
    if (out.back() != '{') out += ',';
    if (element.kind == Kind::kArray && column.family != Column::kJson) {
      append_array_literal(spelling, element, column, out, dimensions + 1);
    } else if (auto text = respell_scalar(spelling, element, column, scratch)) {
      append_quoted(out, *text);
    } else {
      out += "NULL";
    }
  }
  out += '}';
}

}  // namespace

std::optional<std::string_view> Spelling::respell(const Field& field, const Column& column,
                                                  std::string& scratch) const {
  if (!column.is_array) return respell_scalar(*this, field, column, scratch);
  if (field.kind == Kind::kNull) return std::nullopt;
  if (field.kind != Kind::kArray) return field.text;
  scratch.clear();
  append_array_literal(*this, field, column, scratch, 1);
  return scratch;
}

}  // namespace live_views::connect
