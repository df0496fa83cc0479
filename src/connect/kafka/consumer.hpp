#pragma once

#include <span>

#include "connect/kafka/client.hpp"

namespace live_views::connect {

/// Reads partitions of a topic from given offsets, and joins no consumer group.
class KafkaConsumer : public KafkaClient {
 public:
  KafkaConsumer(const cli::Arguments& arguments, const std::string& topic);
  KafkaConsumer(const KafkaConsumer&) = delete;
  KafkaConsumer& operator=(const KafkaConsumer&) = delete;
  ~KafkaConsumer();

  void start(int partition, std::int64_t offset);
  /// What has arrived, valid until the next call. An error is a message too, and so is the end of
  /// a partition.
  std::span<rd_kafka_message_t* const> receive(int wait_milliseconds);

 private:
  void release();

  KafkaQueue queue_;
  std::vector<int> started_;
  std::vector<rd_kafka_message_t*> received_;
};

}  // namespace live_views::connect
