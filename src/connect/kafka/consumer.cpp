#include "connect/kafka/consumer.hpp"

#include "connect/format/text.hpp"

namespace live_views::connect {

KafkaConsumer::KafkaConsumer(const cli::Arguments& arguments, const std::string& topic)
    : KafkaClient(
          RD_KAFKA_CONSUMER, arguments, topic,
          {{"check.crcs", "true"}, {"fetch.wait.max.ms", "100"}, {"queued.min.messages", "200000"}},
          {{"auto.offset.reset", "error"},
           {"enable.partition.eof", "true"},
           {"enable.auto.commit", "false"},
           {"enable.auto.offset.store", "false"}}),
      queue_(rd_kafka_queue_new(get()), rd_kafka_queue_destroy) {}

KafkaConsumer::~KafkaConsumer() {
  release();
  for (int partition : started_) rd_kafka_consume_stop(topic(), partition);
}

void KafkaConsumer::start(int partition, std::int64_t offset) {
  if (rd_kafka_consume_start_queue(topic(), partition, offset, queue_.get()) != 0) {
    fail("read partition " + format_number(partition), rd_kafka_last_error());
  }
  started_.push_back(partition);
}

void KafkaConsumer::release() {
  for (rd_kafka_message_t* message : received_) rd_kafka_message_destroy(message);
  received_.clear();
}

std::span<rd_kafka_message_t* const> KafkaConsumer::receive(int wait_milliseconds) {
  constexpr std::size_t kMostMessages = 64;
  release();
  while (received_.size() < kMostMessages) {
    rd_kafka_message_t* message =
        rd_kafka_consume_queue(queue_.get(), received_.empty() ? wait_milliseconds : 0);
    if (!message) break;
    received_.push_back(message);
  }
  return received_;
}

}  // namespace live_views::connect
