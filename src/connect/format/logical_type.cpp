#include "connect/format/logical_type.hpp"

#include <algorithm>
#include <cstdio>
#include <ctime>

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
    {"io.debezium.data.Json", "jsonb", LogicalType::kText},
    {"io.debezium.data.Uuid", "uuid", LogicalType::kText},
};

long long ticks_in_a_second(int digits) {
  return digits == 0 ? 1 : 10 * ticks_in_a_second(digits - 1);
}

std::string format_moment(std::int64_t count, int digits, const char* zone) {
  long long ticks = ticks_in_a_second(digits);
  long long fraction = (count % ticks + ticks) % ticks;
  std::time_t seconds = count / ticks - (count % ticks < 0);
  std::tm parts{};
  if (!gmtime_r(&seconds, &parts)) throw BadRecord("timestamp out of range");
  long year = parts.tm_year + 1900L;
  char text[128];
  std::snprintf(text, sizeof text, "%04ld-%02d-%02dT%02d:%02d:%02d.%0*lld%s%s",
                year > 0 ? year : 1 - year, parts.tm_mon + 1, parts.tm_mday, parts.tm_hour,
                parts.tm_min, parts.tm_sec, digits, fraction, zone, year > 0 ? "" : " BC");
  return text;
}

}  // namespace

const LogicalType* LogicalType::find(std::string_view name) {
  for (const LogicalType& type : kLogicalTypes) {
    if (type.name == name) return &type;
  }
  return nullptr;
}

std::string LogicalType::format(std::int64_t count) const {
  if (meaning == kDate) {
    if (count != static_cast<std::int32_t>(count)) throw BadRecord("date out of range");
    std::string text = format_moment(count * 86400, 0, "");
    return text.erase(text.find('T'), sizeof "T00:00:00.0" - 1);
  }
  if (meaning != kTime) return format_moment(count, digits, meaning == kTimestamp ? "Z" : "");
  long long ticks = ticks_in_a_second(digits);
  long long seconds = std::abs(count / ticks);
  char text[64];
  std::snprintf(text, sizeof text, "%s%02lld:%02lld:%02lld.%0*lld", count < 0 ? "-" : "",
                seconds / 3600, seconds / 60 % 60, seconds % 60, digits, std::abs(count % ticks));
  return text;
}

std::string format_timestamp(std::int64_t count, int digits) {
  return format_moment(count, digits, "Z");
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
