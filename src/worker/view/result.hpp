#pragma once

#include "engine/operator.hpp"
#include "worker/store/row_queue.hpp"

namespace live_views::worker {

/// The end of a view's dataflow.
class Result final : public engine::Operator {
 public:
  explicit Result(engine::OperatorPtr input) : Operator({std::move(input)}) {}
  std::string name() const override { return "Result"; }
  Role role() const override { return Role::stateless; }
  std::string cost() const override { return "one write"; }

  /// What has been produced and not written yet.
  const std::shared_ptr<RowQueue>& unwritten() const { return unwritten_; }

 private:
  void step(engine::Delta& /*output*/) override {
    unwritten_->net_if_many();  // Rows that cancel must not pile up while the view is not written.
    for (const auto [row, weight] : input(0).output()) unwritten_->push(row, weight);
  }

  std::shared_ptr<RowQueue> unwritten_ = std::make_shared<RowQueue>();
};

}  // namespace live_views::worker
