#pragma once

#include "engine/operator.hpp"
#include "worker/store/row_queue.hpp"

namespace live_views::worker {

/// The end of a view's dataflow.
class Result final : public engine::Operator {
 public:
  explicit Result(engine::OperatorPtr input) : Operator({std::move(input)}) {}
  std::string name() const override { return "Result"; }
  std::string cost() const override { return "one write"; }

  /// What has been produced and not written yet.
  const std::shared_ptr<RowQueue>& unwritten() const { return unwritten_; }

 private:
  void step(engine::Delta& /*output*/) override {
    if (unwritten_->empty()) retractions_ = 0;
    for (const auto [row, weight] : input(0).output()) {
      unwritten_->push(row, weight);
      if (weight < 0) ++retractions_;
    }
    // Rows that cancel must not pile up while the view cannot be written.
    constexpr std::size_t kWorthNetting = 1 << 18;
    if (retractions_ > std::max(kWorthNetting, unwritten_->size() / 4)) {
      unwritten_->net();
      retractions_ = 0;
    }
  }

  std::shared_ptr<RowQueue> unwritten_ = std::make_shared<RowQueue>();
  std::size_t retractions_ = 0;
};

}  // namespace live_views::worker
