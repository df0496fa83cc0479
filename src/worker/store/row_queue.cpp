#include "worker/store/row_queue.hpp"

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
  if (next_) {
    engine::Delta rest;
    for (auto next = *next_; next != batches_.front().end(); ++next) {
      rest.append((*next).row, (*next).weight);
    }
    batches_.front() = std::move(rest);
    next_.reset();
  }
  if (batches_.empty()) batches_.emplace_back();
  while (batches_.size() > 1) {
    batches_[0].append(batches_[1]);
    batches_.erase(batches_.begin() + 1);
  }
  batches_.front().consolidate();
  size_ = batches_.front().size();
  retractions_ = 0;
  return batches_.front();
}

void RowQueue::clear() {
  batches_.clear();
  next_.reset();
  size_ = retractions_ = 0;
}

}  // namespace live_views::worker
