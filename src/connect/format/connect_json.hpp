#pragma once

#include <list>

#include "connect/format/json.hpp"

namespace live_views::connect {

/// Reads JSON objects, which Kafka Connect may have wrapped as {"schema": ..., "payload": ...}.
/// The schema then tells which numbers are dates, and which strings are decimals or bytes.
class ConnectJson {
 public:
  /// These return the payload's fields, valid until the next call. They throw BadRecord.
  Fields& read(std::string_view json);
  Fields& read(std::string_view payload, const Json& schema);

  /// Of the last call.
  std::string_view payload() const { return payload_; }
  /// The schema of one of the last payload's fields, or null.
  const Json& schema_of(std::string_view field) const;

 private:
  void respell(Field& field, const Json& type);
  void respell_elements(Field& array, const Json& type);

  JsonReader outer_;
  JsonReader inner_;
  std::string_view payload_;
  const Json* schema_ = nullptr;
  Json last_schema_;
  std::list<std::string> respelled_;
};

/// Debezium's VariableScaleDecimal, such as {"scale": 2, "value": "MDk="}. Throws BadRecord.
std::string format_scaled_decimal(std::string_view json);

}  // namespace live_views::connect
