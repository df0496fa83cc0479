#pragma once

#include <deque>
#include <map>
#include <string>

#include "connect/format/byte_reader.hpp"
#include "connect/format/json.hpp"
#include "connect/format/logical_type.hpp"

namespace live_views::connect {

/// Avro's C library discards logical types, which tell a date or a decimal from an integer or
/// bytes. So schemas are read here, and with them the binary encoding.
struct AvroType {
  enum Base {
    kNull,
    kBoolean,
    kInt,
    kLong,
    kFloat,
    kDouble,
    kBytes,
    kString,
    kRecord,
    kEnum,
    kArray,
    kMap,
    kFixed,
    kUnion
  };

  Base base = kNull;
  const LogicalType* logical = nullptr;
  std::int64_t scale = 0;
  std::int64_t size = 0;
  std::vector<std::string> names;         // of fields or symbols
  std::vector<const AvroType*> children;  // fields, branches, or the one type of the items

  /// Looks through a union with null.
  const AvroType& required() const;
  const AvroType* field(std::string_view name) const;
  std::string sql_type() const;
  /// What `decode` leaves unsaid, in the form of Kafka Connect's schemas: which strings hold JSON.
  /// The default depth reaches the elements of an array in a change event's row.
  Json connect_schema(int depth = 3) const;

  /// Appends one value as JSON: unions unwrapped, bytes as for bytea, dates and times in ISO 8601.
  /// Throws BadRecord.
  void decode(ByteReader& input, std::string& json, int depth = 0) const;
};

class AvroSchema {
 public:
  /// Named types stay known to later calls. Throws BadRecord.
  const AvroType& add(const Json& schema, const std::string& space = "");

 private:
  const AvroType& resolve(const std::string& name, const std::string& space);

  std::deque<AvroType> types_;
  std::map<std::string, const AvroType*> named_;
};

void append_avro_long(std::string& out, std::int64_t value);
void append_avro_bytes(std::string& out, std::string_view bytes);

}  // namespace live_views::connect
