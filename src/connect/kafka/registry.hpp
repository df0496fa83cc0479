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

  struct Schema {
    AvroSchema types;
    const AvroType* type = nullptr;
    Json for_json;  // what a reader of the decoded value needs to know
    std::string error;
  };

  /// Replaces `json` with the message's value. Throws BadRecord.
  const Schema& decode(std::string_view message, std::string& json);

  /// Returns what must precede each value of this schema.
  std::string publish(const std::string& subject, const std::string& schema);

 private:
  const AvroType& fetch(const std::string& path, AvroSchema& schema, int depth);
  Json parse_answer(const HttpResponse& response) const;

  std::string url_;
  HttpClient http_;
  std::map<std::uint32_t, Schema> known_;
};

}  // namespace live_views::connect
