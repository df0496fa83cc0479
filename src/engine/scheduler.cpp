#include "engine/scheduler.hpp"

namespace live_views::engine {

void Scheduler::settle() {
  for (Operator* node : unsettled_) enqueue(*node);
  unsettled_.clear();
  run(true);
}

void Scheduler::enqueue(Operator& node) {
  if (!std::exchange(node.queued_, true)) queue_.push(&node);
}

void Scheduler::enqueue_step(Operator& node) {
  node.must_step_ = true;
  enqueue(node);
}

void Scheduler::run(bool settling) {
  while (!queue_.empty()) {
    Operator& node = *queue_.top();
    queue_.pop();
    node.queued_ = false;
    if (node.failure_) continue;
    run_operator(node, settling);
    if (node.output_.empty()) continue;
    for (Operator* consumer : node.consumers_) enqueue_step(*consumer);
  }
  for (Operator* node : ran_) node->output_.clear();
  ran_.clear();
}

void Scheduler::run_operator(Operator& node, bool settling) {
  const auto started = std::chrono::steady_clock::now();
  const std::size_t state_before = memory_meter.state;
  Context* context = node.label_.context.get();
  ran_.push_back(&node);
  try {
    if (context != nullptr) context->activate();
    if (std::exchange(node.must_step_, false)) node.step(node.output_);
    if (settling) node.settle(node.output_);
  } catch (...) {
    node.failure_ = std::current_exception();
    node.output_.clear();
    if (context != nullptr) context->recover();
  }
  if (!settling && !node.unsettled_) unsettled_.push_back(&node);
  node.unsettled_ = !settling;

  Operator::Statistics& statistics = node.statistics_;
  for (const Change change : node.output_) statistics.rows += change.weight;
  statistics.changes += node.output_.size();
  statistics.state_bytes += static_cast<std::int64_t>(memory_meter.state - state_before);
  statistics.time += std::chrono::steady_clock::now() - started;
}

}  // namespace live_views::engine
