#pragma once

#include <map>

#include "engine/shared_operators.hpp"
#include "worker/definition.hpp"
#include "worker/feed.hpp"
#include "worker/result.hpp"

namespace live_views::worker {

/// The operators of all views that have been loaded, with one copy of what is equal.
struct SharedDataflow {
  engine::Scheduler scheduler;
  engine::SharedOperators operators;
  std::map<const engine::Source*, std::weak_ptr<Feed>> feeds;
};

/// The operators of one view, and what feeds them.
class Dataflow {
 public:
  Dataflow(engine::OperatorPtr root, const Definition& definition);

  /// Passes on the step's changes to tables. Comes before any view settles.
  void feed_tables(Step& step);
  /// Passes on the clock and the changes to inner views, goes on with the load, and settles.
  void settle(Step& step);
  /// Both must have settled in this step, and have no feed that is behind.
  void merge_into(SharedDataflow& shared);

  /// It has settled with all rows of its sources.
  bool is_loaded() const { return loaded_; }
  bool is_merged() const { return scheduler_ != &own_scheduler_; }
  bool is_behind() const;
  bool is_lost() const;
  bool has_data_errors() const;
  std::exception_ptr failure() const;
  double progress() const;
  int64 rows_in(const Step& step) const;
  int64 state_bytes() const;
  const std::vector<engine::OperatorPtr>& operators() const { return operators_; }

  RowQueue& unwritten() { return result_->unwritten(); }

 private:
  void feed_clocks(TimestampTz time);
  void load(Step& step);

  std::shared_ptr<Result> result_;
  std::vector<engine::OperatorPtr> operators_;
  /// Smallest table first: joins then find their lookup side whole, and retract less.
  std::vector<std::shared_ptr<Feed>> feeds_;
  std::vector<plan::ClockSource*> clocks_;
  TimestampTz time_ = 0;
  bool loaded_ = false;
  engine::Scheduler own_scheduler_;
  engine::Scheduler* scheduler_ = &own_scheduler_;
};

}  // namespace live_views::worker
