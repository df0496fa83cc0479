#pragma once

#include "cli/client/command.hpp"
#include "connect/format/avro.hpp"
#include "connect/http/http_client.hpp"

namespace live_views::connect {

/// A client of Confluent's schema registry, and the framing of messages that goes with it: a zero
/// byte, the schema's number in four bytes, and then Avro's binary encoding.
class Registry {
 public:
  explicit Registry(const cli::Arguments& arguments);

  /// Replaces `json` with the message's value, and returns its type. Throws BadRecord.
  const AvroType& decode(std::string_view message, std::string& json);

  /// Returns what must precede each value of this schema.
  std::string publish(const std::string& subject, const std::string& schema);

 private:
  struct Known {
    AvroSchema schema;
    const AvroType* type = nullptr;
    std::string error;
  };

  const AvroType& fetch(const std::string& path, AvroSchema& schema, int depth);
  Json parse_answer(const HttpResponse& response) const;

  std::string url_;
  HttpClient http_;
  std::map<std::uint32_t, Known> known_;
};

}  // namespace live_views::connect
