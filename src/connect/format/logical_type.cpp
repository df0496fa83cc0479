#include "connect/format/logical_type.hpp"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <limits>

#include "connect/format/field.hpp"

namespace live_views::connect {
namespace {

constexpr LogicalType kLogicalTypes[] = {
    {"date", "date", LogicalType::kDate},
    {"time-millis", "time", LogicalType::kTime, 3},
    {"time-micros", "time", LogicalType::kTime, 6},
    {"timestamp-millis", "timestamptz", LogicalType::kTimestamp, 3},
    {"timestamp-micros", "timestamptz", LogicalType::kTimestamp, 6},
    {"timestamp-nanos", "timestamptz", LogicalType::kTimestamp, 9},
    {"local-timestamp-millis", "timestamp", LogicalType::kLocalTimestamp, 3},
    {"local-timestamp-micros", "timestamp", LogicalType::kLocalTimestamp, 6},
    {"local-timestamp-nanos", "timestamp", LogicalType::kLocalTimestamp, 9},
    {"decimal", "numeric", LogicalType::kDecimal},
    {"uuid", "uuid", LogicalType::kText},
    {"org.apache.kafka.connect.data.Date", "date", LogicalType::kDate},
    {"org.apache.kafka.connect.data.Time", "time", LogicalType::kTime, 3},
    {"org.apache.kafka.connect.data.Timestamp", "timestamptz", LogicalType::kTimestamp, 3},
    {"org.apache.kafka.connect.data.Decimal", "numeric", LogicalType::kDecimal},
    {"io.debezium.time.Date", "date", LogicalType::kDate},
    {"io.debezium.time.Time", "interval", LogicalType::kTime, 3},
    {"io.debezium.time.MicroTime", "interval", LogicalType::kTime, 6},
    {"io.debezium.time.NanoTime", "interval", LogicalType::kTime, 9},
    {"io.debezium.time.MicroDuration", "interval", LogicalType::kTime, 6},
    {"io.debezium.time.Timestamp", "timestamp", LogicalType::kLocalTimestamp, 3},
    {"io.debezium.time.MicroTimestamp", "timestamp", LogicalType::kLocalTimestamp, 6},
    {"io.debezium.time.NanoTimestamp", "timestamp", LogicalType::kLocalTimestamp, 9},
    {"io.debezium.time.ZonedTimestamp", "timestamptz", LogicalType::kText},
    {"io.debezium.data.Json", "jsonb", LogicalType::kJson},
    {"io.debezium.data.VariableScaleDecimal", "numeric", LogicalType::kScaledDecimal},
    {"io.debezium.data.Uuid", "uuid", LogicalType::kText},
};

// Debezium takes its infinite times from PostgreSQL's JDBC driver. Its dates have overflowed.
constexpr std::int64_t kDebeziumLatestTime = 9223372036825200000;
constexpr std::int64_t kDebeziumEarliestTime = -9223372036832400000;
constexpr std::int64_t kDebeziumLatestDate = -2147472692;
constexpr std::int64_t kDebeziumEarliestDate = -2147472691;

constexpr std::int64_t kTicksInASecond[] = {1,      10,      100,      1000,      10000,
                                            100000, 1000000, 10000000, 100000000, 1000000000};

void append_padded(std::string& out, std::uint64_t number, std::ptrdiff_t width) {
  char digits[20];
  std::ptrdiff_t size = std::to_chars(digits, digits + sizeof digits, number).ptr - digits;
  for (; width > size; --width) out += '0';
  out.append(digits, size);
}

/// Rounds down, and leaves the remainder in `count`.
std::int64_t take_multiples(std::int64_t& count, std::int64_t unit) {
  std::int64_t multiples = count / unit - (count % unit < 0);
  count = count % unit + (count % unit < 0 ? unit : 0);
  return multiples;
}

/// Returns what must follow the whole value.
const char* append_day(std::string& out, std::int64_t days) {
  // The library's years end at 32767, but the calendar repeats after 400.
  std::int64_t cycles = take_multiples(days, 146097);
  std::chrono::year_month_day day{std::chrono::sys_days(std::chrono::days(days))};
  std::int64_t year = static_cast<int>(day.year()) + 400 * cycles;
  append_padded(out, year > 0 ? year : 1 - year, 4);
  append_padded(out += '-', static_cast<unsigned>(day.month()), 2);
  append_padded(out += '-', static_cast<unsigned>(day.day()), 2);
  return year > 0 ? "" : " BC";
}

template <class Integer>
bool append_infinity(std::string& out, std::int64_t count, std::int64_t earliest,
                     std::int64_t latest) {
  constexpr std::int64_t kGreatest = std::numeric_limits<Integer>::max();
  bool is_latest = count == latest || count == kGreatest;
  if (!is_latest && count != earliest && count != -kGreatest) return false;
  out += is_latest ? "infinity" : "-infinity";
  return true;
}

}  // namespace

const LogicalType* LogicalType::find(std::string_view name) {
  for (const LogicalType& type : kLogicalTypes) {
    if (type.name == name) return &type;
  }
  return nullptr;
}

std::string LogicalType::format(std::int64_t count) const {
  std::string text;
  if (meaning == kDate) {
    append_date(text, count);
  } else if (meaning == kTime) {
    append_time(text, count, digits);
  } else {
    append_timestamp(text, count, digits, meaning == kTimestamp);
  }
  return text;
}

std::string format_timestamp(std::int64_t count, int digits) {
  return LogicalType{"", "", LogicalType::kTimestamp, digits}.format(count);
}

void append_date(std::string& out, std::int64_t days) {
  if (days != static_cast<std::int32_t>(days)) throw BadRecord("date out of range");
  if (append_infinity<std::int32_t>(out, days, kDebeziumEarliestDate, kDebeziumLatestDate)) return;
  const char* era = append_day(out, days);
  out += era;
}

void append_timestamp(std::string& out, std::int64_t count, int digits, bool is_utc) {
  if (append_infinity<std::int64_t>(out, count, kDebeziumEarliestTime, kDebeziumLatestTime)) return;
  const char* era = append_day(out, take_multiples(count, 86400 * kTicksInASecond[digits]));
  append_time(out += 'T', count, digits);
  out.append(is_utc ? "Z" : "").append(era);
}

void append_time(std::string& out, std::int64_t count, int digits) {
  std::uint64_t ticks = count < 0 ? -static_cast<std::uint64_t>(count) : count;
  std::uint64_t seconds = ticks / kTicksInASecond[digits];
  if (count < 0) out += '-';
  append_padded(out, seconds / 3600, 2);
  append_padded(out += ':', seconds / 60 % 60, 2);
  append_padded(out += ':', seconds % 60, 2);
  if (digits > 0) append_padded(out += '.', ticks % kTicksInASecond[digits], digits);
}

std::string format_decimal(std::string_view bytes, std::int64_t scale) {
  if (bytes.size() > 512 || scale < -1000 || scale > 1000) throw BadRecord("decimal out of range");
  bool negative = !bytes.empty() && (bytes[0] & 0x80);
  std::string digits;  // least significant first
  auto multiply_and_add = [&](int factor, int carry) {
    for (char& digit : digits) {
      carry += (digit - '0') * factor;
      digit = '0' + carry % 10;
      carry /= 10;
    }
    for (; carry > 0; carry /= 10) digits += static_cast<char>('0' + carry % 10);
  };
  for (unsigned char byte : bytes) multiply_and_add(256, negative ? 255 - byte : byte);
  multiply_and_add(1, negative);
  if (scale < 0 && !digits.empty()) digits.insert(0, -scale, '0');
  digits.resize(std::max<std::int64_t>({static_cast<std::int64_t>(digits.size()), scale + 1, 1}),
                '0');
  if (scale > 0) digits.insert(digits.begin() + scale, '.');
  if (negative) digits += '-';
  return {digits.rbegin(), digits.rend()};
}

}  // namespace live_views::connect
