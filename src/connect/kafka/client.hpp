#pragma once

#include <librdkafka/rdkafka.h>

#include <map>
#include <memory>

#include "cli/client/command.hpp"

namespace live_views::connect {

using KafkaQueue = std::unique_ptr<rd_kafka_queue_t, void (*)(rd_kafka_queue_t*)>;

inline std::string_view key_of(const rd_kafka_message_t& message) {
  return {static_cast<const char*>(message.key), message.key_len};
}

inline std::string_view payload_of(const rd_kafka_message_t& message) {
  return {static_cast<const char*>(message.payload), message.len};
}

/// A librdkafka handle and its one topic, set up as the options say.
class KafkaClient {
 public:
  using Settings = std::map<std::string, std::string>;

  /// The user may change the `defaults`, but not what is `fixed`.
  KafkaClient(rd_kafka_type_t type, const cli::Arguments& arguments, const std::string& topic,
              const Settings& defaults, const Settings& fixed);

  static std::vector<cli::Option> options();

  rd_kafka_t* get() const { return handle_.get(); }
  rd_kafka_topic_t* topic() const { return topic_.get(); }

  /// Asks a broker. Throws UpstreamLost if none answers.
  int count_partitions();
  /// For each partition, the first offset at or after a time in milliseconds, or -1 if there is
  /// none. The time may also be RD_KAFKA_OFFSET_BEGINNING or RD_KAFKA_OFFSET_END.
  std::vector<std::int64_t> find_offsets(int partitions, std::int64_t time);
  /// After `count_partitions`: the topic's own settings, or nothing if the brokers will not tell
  /// them.
  std::optional<Settings> describe_topic();
  /// Runs librdkafka's callbacks. Throws if a message could not be delivered.
  void poll(int milliseconds);
  /// Whether no broker could be reached, at some time since the last call.
  bool was_cut_off();
  [[noreturn]] void fail(const std::string& action, rd_kafka_resp_err_t code);

 private:
  static void on_error(rd_kafka_t*, int code, const char* reason, void* self) noexcept;
  static void on_delivery(rd_kafka_t*, const rd_kafka_message_t* message, void* self) noexcept;

  std::string last_error_;
  int known_broker_ = -1;
  bool was_cut_off_ = false;
  rd_kafka_resp_err_t delivery_error_ = RD_KAFKA_RESP_ERR_NO_ERROR;
  std::unique_ptr<rd_kafka_t, void (*)(rd_kafka_t*)> handle_{nullptr, rd_kafka_destroy};
  std::unique_ptr<rd_kafka_topic_t, void (*)(rd_kafka_topic_t*)> topic_{nullptr,
                                                                        rd_kafka_topic_destroy};
};

}  // namespace live_views::connect
