#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace live_views::connect {

/// What an integer or some bytes stand for in Avro, Kafka Connect or Debezium.
struct LogicalType {
  enum Meaning {
    kDate,
    kTime,
    kLocalTimestamp,
    kTimestamp,
    kDecimal,
    kScaledDecimal,
    kText,
    kJson
  };

  std::string_view name;
  std::string_view sql_type;
  Meaning meaning;
  int digits = 0;  // of a second

  static const LogicalType* find(std::string_view name);

  bool is_count() const { return meaning < kDecimal; }
  /// For counts. Throws BadRecord.
  std::string format(std::int64_t count) const;
};

/// From big-endian two's complement. Throws BadRecord.
std::string format_decimal(std::string_view bytes, std::int64_t scale);

/// `count` is in units of 10^-digits seconds, since 1970. Throws BadRecord.
std::string format_timestamp(std::int64_t count, int digits);

/// These append ISO 8601, or an infinity for the counts that stand for one in Debezium, DuckDB or
/// our own output. They throw BadRecord.
void append_date(std::string& out, std::int64_t days);
void append_timestamp(std::string& out, std::int64_t count, int digits, bool is_utc);
void append_time(std::string& out, std::int64_t count, int digits);

}  // namespace live_views::connect
