#include "worker/view/result.hpp"

namespace live_views::worker {

engine::Change RowQueue::pop() {
  if (next_ && *next_ == batches_.front().end()) {
    batches_.pop_front();
    next_.reset();
  }
  if (!next_) next_ = batches_.front().begin();
  const engine::Change change = **next_;
  ++*next_;
  --size_;
  return change;
}

const engine::Delta& RowQueue::net() {
  if (next_ || batches_.size() != 1) {
    engine::Delta all;
    while (!empty()) {
      const engine::Change change = pop();
      all.append(change.row, change.weight);
    }
    clear();
    batches_.push_back(std::move(all));
  }
  batches_.front().consolidate();
  size_ = batches_.front().size();
  return batches_.front();
}

void RowQueue::clear() {
  batches_.clear();
  next_.reset();
  size_ = 0;
}

void Result::step(engine::Delta& /*output*/) {
  if (unwritten_.empty()) retractions_ = 0;
  for (const auto [row, weight] : input(0).output()) {
    unwritten_.push(row, weight);
    if (weight < 0) ++retractions_;
  }
  // Rows that cancel must not pile up while the view cannot be written.
  constexpr std::size_t kWorthNetting = 1 << 18;
  if (retractions_ > std::max(kWorthNetting, unwritten_.size() / 4)) {
    unwritten_.net();
    retractions_ = 0;
  }
}

}  // namespace live_views::worker
