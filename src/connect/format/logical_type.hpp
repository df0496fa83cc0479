#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace live_views::connect {

/// What an integer or some bytes stand for in Avro, Kafka Connect or Debezium.
struct LogicalType {
  enum Meaning { kDate, kTime, kLocalTimestamp, kTimestamp, kDecimal, kText };

  std::string_view name;
  std::string_view sql_type;
  Meaning meaning;
  int digits = 0;  // of a second

  static const LogicalType* find(std::string_view name);

  /// For dates and times. Throws BadRecord.
  std::string format(std::int64_t count) const;
};

/// From big-endian two's complement. Throws BadRecord.
std::string format_decimal(std::string_view bytes, std::int64_t scale);

/// `count` is in units of 10^-digits seconds, since 1970. Throws BadRecord.
std::string format_timestamp(std::int64_t count, int digits);

}  // namespace live_views::connect
