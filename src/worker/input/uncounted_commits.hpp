#pragma once

#include <vector>

#include "pg/postgres.hpp"

namespace live_views::worker {

/// Transactions that may commit without raising a counter, because they were prepared, or had begun
/// to commit, before the worker watched it. While there are any, the counters prove nothing.
class UncountedCommits {
 public:
  /// These come before the step's snapshot. The first is for after counters have been watched.
  void add_running();
  void forget_ended();

  bool any() const { return !xids_.empty(); }

 private:
  /// In order of their values.
  std::vector<TransactionId> xids_;
};

}  // namespace live_views::worker
