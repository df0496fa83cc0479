#pragma once

#include "cli/client/connection.hpp"
#include "connect/format/json.hpp"

namespace live_views::connect {

/// Writes a view's rows, which come as JSON, as Avro records in which every field may be null.
class AvroWriter {
 public:
  /// For the columns in the SQL array `columns`, or for all.
  AvroWriter(cli::Connection& db, const std::string& view,
             const std::optional<std::string>& columns);

  std::string schema(std::string_view record_name) const;
  void append(std::string& out, std::string_view row);

 private:
  enum class Encoding {
    kBoolean,
    kInteger,
    kFloat,
    kDouble,
    kDecimal,
    kDate,
    kTimestamp,
    kBytes,
    kJson,
    kText
  };

  struct Member {
    std::string name;
    Encoding encoding = Encoding::kText;
    std::string schema = "\"string\"";
    int scale = 0;
  };

  static void append_value(std::string& out, const Member& member, const Field& value);

  std::vector<Member> members_;
  JsonReader reader_;
};

}  // namespace live_views::connect
