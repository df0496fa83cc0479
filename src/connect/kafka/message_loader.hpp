#pragma once

#include <array>

#include "connect/core/record_reader.hpp"
#include "connect/kafka/client.hpp"
#include "connect/kafka/registry.hpp"

namespace live_views::connect {

/// Loads one Kafka message at a time, with its key and its place.
class MessageLoader {
 public:
  MessageLoader(Source& source, const cli::Arguments& arguments);

  RecordReader& reader() { return reader_; }
  void load(const rd_kafka_message_t& received, const std::string& stream);

 private:
  enum Extra { kTopic, kPartition, kOffset, kTimestamp, kKey, kExtraCount };

  void create_table_for(const AvroType& value);
  void add_extras(const rd_kafka_message_t& received);
  std::optional<std::string> value_of(Extra extra, const rd_kafka_message_t& received);
  /// `column` is the one that takes the whole key, if there is one.
  std::string_view key_text(std::string_view key, const Column* column);
  bool is_binary_integer(std::string_view key, const Column* column) const;
  /// The message's key supplies the key columns that its value lacks.
  void add_key(std::string_view key);

  RecordReader reader_;
  Format format_;
  std::optional<std::string> key_format_;
  std::optional<Registry> registry_;
  Message message_;
  std::optional<std::vector<Extra>> wanted_;
  std::array<std::string, kExtraCount> values_;
  std::string json_;
  std::string key_json_;
  ConnectJson key_object_;
  JsonReader key_string_;
};

}  // namespace live_views::connect
