#pragma once

#include <deque>
#include <optional>

#include "engine/delta.hpp"

namespace live_views::worker {

/// Weighted rows in the order of their arrival. That is mostly the order of the heaps that they
/// come from and go to, which spares those who keep to it most misses of the processor's cache.
class RowQueue {
 public:
  void push(engine::Row row, engine::Weight weight) {
    if (batches_.empty() || batches_.back().bytes() >= kBatchBytes || reads_last_batch()) {
      batches_.emplace_back();
    }
    batches_.back().append(row, weight);
    ++size_;
    if (weight < 0) ++retractions_;
  }

  /// The row stays valid until the next `pop`.
  engine::Change pop();
  /// Nets all rows into one batch, which stays in the queue. An exception loses none.
  const engine::Delta& net();
  /// The same, if so many rows could cancel that it is worth the time.
  void net_if_many() {
    constexpr std::size_t kWorthNetting = 1 << 18;
    if (retractions_ > std::max(kWorthNetting, size_ / 4)) net();
  }
  void clear();

  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }

 private:
  /// Just under a power of two, to which a batch's buffer grows.
  static constexpr std::size_t kBatchBytes = std::size_t{60} * 1024;

  bool reads_last_batch() const { return next_ && batches_.size() == 1; }

  std::deque<engine::Delta> batches_;
  /// In the first batch, once some of it has been popped.
  std::optional<engine::Delta::Iterator> next_;
  std::size_t size_ = 0;
  /// Added since the rows were last netted.
  std::size_t retractions_ = 0;
};

}  // namespace live_views::worker
