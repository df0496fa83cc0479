#pragma once

#include <map>

#include "engine/shared_operators.hpp"
#include "scan/index_probe.hpp"
#include "scan/plan_parts.hpp"
#include "worker/input/feed.hpp"
#include "worker/view/definition.hpp"
#include "worker/view/poll.hpp"
#include "worker/view/result.hpp"

namespace live_views::worker {

/// The operators of all views that have been loaded, with one copy of what is equal.
struct SharedDataflow {
  engine::Scheduler scheduler;
  engine::SharedOperators operators;
  std::map<const engine::Operator*, std::weak_ptr<FedSource>> sources;
};

/// The operators of one view, and what feeds them.
class Dataflow {
 public:
  Dataflow(const scan::PlanParts& plan, const Definition& definition, const Step& step);

  /// If `plan` is just as this one was, takes on the partitions that the tables have now.
  bool follow_partitions(const scan::PlanParts& plan, const Definition& definition,
                         const Step& step);
  /// An index has appeared that would free much of its state, or a table has grown that large.
  bool could_use_new_index() const;

  /// For when the stored rows are known to be right, before any load. Tables whose rows leave no
  /// state then wait until the others are loaded.
  void defer_loads();
  bool defers_loads() const { return std::ranges::any_of(sources_, &FedSource::is_deferred); }
  /// If the others are loaded, takes the stored rows for the result as of this step.
  bool skip_deferred_loads();
  void stop_deferring_loads();

  /// Whether the step's changes are so large.
  bool is_cheaper_to_recompute() const;
  /// Passes on the step's changes to tables. Comes before any view settles.
  void feed_tables(Step& step);
  /// Passes on all other input, goes on with loads, and settles.
  void settle(Step& step, const Definition& definition);
  bool has_settled(const Step& step) const { return settled_step_ == step.number; }

  /// One that looks into its tables has to stop as a whole when one is locked, and so shares
  /// nothing.
  bool wants_merge() const { return loaded_ && !is_merged() && probes_.empty(); }
  bool is_merged() const { return scheduler_ != &own_scheduler_; }
  /// Both must have settled in this step, and have no feed that is behind.
  void merge_into(SharedDataflow& shared);

  /// It has settled with all rows of its sources.
  bool is_loaded() const { return loaded_; }
  bool is_behind() const { return held_ || any_feed(&Feed::is_behind); }
  bool is_lost() const { return lost_ || any_feed(&Feed::is_lost); }
  bool has_data_errors() const;
  std::exception_ptr failure() const;
  /// Null unless a foreign table could not be read.
  const Failure* poll_failure() const;
  /// The size of its tables.
  uint64 blocks() const;
  double progress() const;
  int64 rows_in(const Step& step) const;
  int64 state_bytes() const;
  const std::vector<engine::OperatorPtr>& operators() const { return operators_; }

  const std::shared_ptr<RowQueue>& unwritten() const { return result_->unwritten(); }

 private:
  template <class Test>
  bool any_feed(Test test) const {
    return std::ranges::any_of(
        sources_, [&](const auto& source) { return std::ranges::any_of(source->feeds, test); });
  }

  void settle_with_probes(Step& step, const Definition& definition);
  void run(Step& step, const Definition& definition);
  void skip_needless_loads();
  void feed_clocks(TimestampTz time);
  uint64 blocks_to_load() const;
  bool load(Step& step);
  void advance();

  std::string structure_;
  std::shared_ptr<Result> result_;
  std::vector<engine::OperatorPtr> operators_;
  std::vector<std::shared_ptr<scan::ClockSource>> clocks_;
  /// Smallest first: joins then find their lookup side whole, and retract less.
  std::vector<std::shared_ptr<FedSource>> sources_;
  std::vector<scan::IndexProbe*> probes_;
  std::vector<scan::IndexCandidate> index_candidates_;
  std::vector<Poll> polls_;
  int64 polled_rows_ = 0;
  TimestampTz time_ = 0;
  uint64 settled_step_ = 0;
  bool loaded_ = false;
  /// It had more to load after the last step, and nothing to wait for.
  bool load_goes_on_ = false;
  bool held_ = false;
  bool lost_ = false;
  std::exception_ptr failure_;
  engine::Scheduler own_scheduler_;
  engine::Scheduler* scheduler_ = &own_scheduler_;
};

}  // namespace live_views::worker
