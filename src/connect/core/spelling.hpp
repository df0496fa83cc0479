#pragma once

#include "connect/core/table.hpp"
#include "connect/format/field.hpp"

namespace live_views::connect {

/// How the input writes what PostgreSQL would otherwise have to guess.
struct Spelling {
  bool date_order_known = false;  // and set as DateStyle
  char decimal_mark = '\0';       // if known, the other mark separates thousands
  bool decimal_comma_likely = false;
  std::optional<int> epoch_digits;  // a number in a timestamp counts 10^-digits seconds
  enum Binary { kUnstated, kBase64, kHex } binary = kUnstated;  // bytes in a JSON string
  bool debezium = false;
  bool may_be_debezium = false;  // which counts milliseconds or microseconds, column by column

  /// The value as the column's input function takes it, or nothing for NULL. It points into the
  /// field or into `scratch`. Throws BadRecord, also where there are two readings.
  std::optional<std::string_view> respell(const Field& field, const Column& column,
                                          std::string& scratch) const;
};

}  // namespace live_views::connect
