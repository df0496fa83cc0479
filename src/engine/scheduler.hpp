#pragma once

#include <queue>
#include <vector>

#include "engine/operator.hpp"

namespace live_views::engine {

/// Runs rounds, visiting only operators that have input. Operators must outlive the `settle` that
/// follows their last step.
class Scheduler {
 public:
  /// The source has pending rows.
  void notify(Source& source) { enqueue_step(source); }
  /// Passes pending rows through the dataflow.
  void advance() { run(false); }
  /// The same, and every operator then brings its output up to date.
  void settle();

 private:
  struct Deeper {
    bool operator()(const Operator* left, const Operator* right) const {
      return left->depth_ > right->depth_;
    }
  };

  void enqueue(Operator& node);
  void enqueue_step(Operator& node);
  void run(bool settling);
  void run_operator(Operator& node, bool settling);

  std::priority_queue<Operator*, std::vector<Operator*>, Deeper> queue_;
  std::vector<Operator*> unsettled_;
  std::vector<Operator*> ran_;
};

}  // namespace live_views::engine
