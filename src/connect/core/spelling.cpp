#include "connect/core/spelling.hpp"

#include "connect/format/json.hpp"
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
  if (spelling.epoch_digits) return scratch = epoch_to_timestamp(text, *spelling.epoch_digits);
  if (field.kind != Kind::kNumber && digits == 8 && text.size() == 8) return text;
  throw BadRecord("the unit of the time " + excerpt(text) +
                  " is not known; if it counts from 1970, give --epoch=s, ms, us or ns");
}

bool is_thousands_group(std::string_view rest) { return count_digits(rest) == 3; }

std::string_view respell_number(const Spelling& spelling, std::string_view text,
                                std::string& scratch) {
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

std::optional<std::string_view> respell_scalar(const Spelling& spelling, const Field& field,
                                               const Column& column, std::string& scratch) {
  if (field.kind == Kind::kNull) return std::nullopt;
  if (field.kind == Kind::kText || column.family == Column::kText) return field.text;
  std::string_view text = field.kind == Kind::kCell ? trim(field.text) : field.text;
  if (field.kind == Kind::kCell && text.empty()) return std::nullopt;
  switch (column.family) {
    case Column::kInteger:
    case Column::kNumber:
      if (field.kind != Kind::kNumber) text = respell_number(spelling, text, scratch);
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
      if (!spelling.debezium || text.starts_with("\\x")) return text;
      return scratch = to_bytea(from_base64(text));
    default: return text;
  }
}

void append_array_literal(const Spelling& spelling, std::string_view json, const Column& column,
                          std::string& out, int dimensions) {
  if (dimensions > 6) throw BadRecord("an array cannot have more than 6 dimensions");
  JsonReader reader;
  std::string scratch;
  out += '{';
  for (const Field& element : reader.read(json)) {
    if (out.back() != '{') out += ',';
    if (element.kind == Kind::kArray && column.family != Column::kJson) {
      append_array_literal(spelling, element.text, column, out, dimensions + 1);
    } else if (auto text = respell_scalar(spelling, element, column, scratch)) {
      out += '"';
      for (char c : *text) out.append(c == '"' || c == '\\', '\\') += c;
      out += '"';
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
  append_array_literal(*this, field.text, column, scratch, 1);
  return scratch;
}

}  // namespace live_views::connect
