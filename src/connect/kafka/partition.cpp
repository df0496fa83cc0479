#include "connect/kafka/partition.hpp"

#include <zlib.h>

#include <ctime>

#include "connect/format/json.hpp"

namespace live_views::connect {
namespace {

/// Any role can read a position, so this tells little of the message: a part of a checksum, with
/// the time that its producer or the broker gave it.
std::string digest_of(const rd_kafka_message_t& message) {
  uLong checksum = 0;
  for (std::string_view part : {key_of(message), payload_of(message)}) {
    if (!part.empty())
      checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }
  return concat(format_number(rd_kafka_message_timestamp(&message, nullptr)), ":",
                format_number(checksum & 0xFF));
}

}  // namespace

Partition::Partition(std::string stream, std::int64_t first, std::int64_t next, std::int64_t end,
                     const Position* stored)
    : stream_(std::move(stream)),
      first_(first),
      next_(stored ? stored->offset : next),
      end_(end),
      complete_at_(std::time(nullptr)),
      goal_(end),
      goal_at_(complete_at_) {
  if (!stored) return;
  Json detail = Json::parse(stored->detail);
  digest_ = detail["digest"].text;
  if (!digest_.empty()) last_ = detail["last"].integer();
  if (detail["complete_at"].kind == Kind::kNumber) complete_at_ = detail["complete_at"].integer();
}

std::int64_t Partition::start() const {
  std::int64_t last = last_ >= 0 ? last_ : next_ - 1;
  return last >= first_ && next_ <= end_ ? last : next_;
}

bool Partition::advance(const rd_kafka_message_t& message) {
  bool is_end = message.err != RD_KAFKA_RESP_ERR_NO_ERROR;
  bool is_new = !is_end && message.offset >= next_;
  if (!is_end && !is_new && last_ >= 0 &&
      (message.offset != last_ || digest_of(message) != digest_)) {
    throw std::runtime_error(concat(
        stream_, " has another message at offset ", format_number(message.offset),
        " than it had when that was loaded\nDETAIL: The topic was created again, or has lost the "
        "end of its log.\nHINT: To load it from its start, call live_views.drop_source. Empty the "
        "table first, unless its rows are to stay."));
  }
  next_ = std::max(next_, message.offset + !is_end);
  is_at_end_ |= is_end || next_ >= end_;
  if (next_ >= goal_) complete_at_ = goal_at_;
  return is_new;
}

void Partition::remember(const rd_kafka_message_t& message) {
  last_ = message.offset;
  digest_ = digest_of(message);
}

void Partition::note_end(std::int64_t end) {
  if (next_ < goal_) return;
  goal_ = end;
  goal_at_ = std::time(nullptr);
  if (next_ >= goal_) complete_at_ = goal_at_;
}

std::chrono::seconds Partition::lag() const {
  return std::chrono::seconds(std::time(nullptr) - complete_at_);
}

Position Partition::position(const std::string& cluster, bool keeps_time) const {
  std::string detail = "{\"cluster\": " + json_string(cluster);
  if (last_ >= 0)
    detail += concat(", \"last\": ", format_number(last_), ", \"digest\": ", json_string(digest_));
  if (keeps_time) detail += ", \"complete_at\": " + format_number(complete_at_ / 60 * 60);
  return {next_, detail + '}'};
}

}  // namespace live_views::connect
