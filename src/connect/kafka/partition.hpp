#pragma once

#include "connect/core/source.hpp"
#include "connect/kafka/client.hpp"

namespace live_views::connect {

/// How far a partition has been loaded, and what shows that it can go on from there.
///
/// An offset alone does not: a topic that is created again, or a log that loses its end in a
/// failover, uses it for another message. So each run reads the last message again, and compares.
class Partition {
 public:
  /// `first` and `end` are the partition's present offsets, and `next` may be
  /// RD_KAFKA_OFFSET_BEGINNING. A `stored` position takes its place.
  Partition(std::string stream, std::int64_t first, std::int64_t next, std::int64_t end,
            const Position* stored);

  const std::string& stream() const { return stream_; }
  std::int64_t next() const { return next_; }
  /// Where to start fetching.
  std::int64_t start() const;
  /// Whether it has come to the end that it had at the start.
  bool is_at_end() const { return is_at_end_; }
  std::int64_t last_known_end() const { return goal_; }

  /// Whether offsets were passed over before this message or end. Compaction leaves such gaps, and
  /// so do transactions.
  bool follows_gap(const rd_kafka_message_t& message) const {
    return next_ >= 0 && message.offset > next_;
  }
  /// Takes a message or the partition's end. Returns whether it is a message to load, and throws if
  /// it is not the one that was loaded at its offset.
  bool advance(const rd_kafka_message_t& message);
  /// Must follow `advance` for at least the last message that a commit includes.
  void remember(const rd_kafka_message_t& message);

  /// Tells where the partition ends now.
  void note_end(std::int64_t end);
  /// The age of the oldest message that may be yet to load, or the time since loading began.
  std::chrono::seconds lag() const;

  /// `keeps_time` if `lag` must hold in the next run, which costs a commit each minute.
  Position position(const std::string& cluster, bool keeps_time) const;

 private:
  std::string stream_;
  std::int64_t first_;
  std::int64_t next_;
  std::int64_t end_;
  bool is_at_end_ = false;
  std::int64_t last_ = -1;  // the offset of the message that `digest_` is of
  std::string digest_;
  std::int64_t complete_at_;  // all that the partition had at this time is loaded
  std::int64_t goal_;
  std::int64_t goal_at_;
};

}  // namespace live_views::connect
