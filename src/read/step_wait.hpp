#pragma once

#include "shared/state.hpp"

namespace live_views::read {

/// What a step must have reached to serve a caller. Apart from `sleep`, these need the shared lock.
class StepWait {
 public:
  /// The caller has locked the views, and so knows of all DDL on them.
  StepWait(Snapshot snapshot, TimestampTz clock);

  /// Null while the database has no workers.
  shared::Database* database() const { return database_; }
  shared::Lane& lane_of(const shared::View& view) const { return database_->lanes[view.lane]; }

  /// The step has taken in all DDL that this backend can have seen.
  bool knows_catalogs(const shared::StepRecord& step) const;
  bool covers_snapshot(const shared::StepRecord& step) const;
  bool covers_clock(const shared::StepRecord& step) const { return step.clock >= clock_; }
  /// The last step of all these lanes, if the snapshot can move to it. Otherwise null.
  const shared::StepRecord* step_to_move_to(shared::LaneSet lanes) const;

  /// The view has had all the input that the snapshot sees.
  bool has_all_input(const shared::View& view) const;
  /// Whether the snapshot sees one of the view's steps.
  bool snapshot_sees(const shared::View& view, FullTransactionId step) const;
  /// The view was live at that step, given that it is now.
  bool was_live_at(const shared::View& view, const shared::StepRecord& step) const;

  /// Asks these lanes for a step, a joint one if they are several, and sleeps until some step has
  /// passed, or may have. Returns false at the deadline, of which zero is none. May raise.
  bool sleep(TimestampTz deadline, shared::LaneSet lanes);
  void end() const;

 private:
  void find_database();
  void ask(shared::LaneSet lanes, TimestampTz now);
  bool is_ancient(const shared::View& view, FullTransactionId step) const;

  Snapshot snapshot_;
  TimestampTz clock_;
  shared::Database* database_ = nullptr;
  uint64 ddl_commits_ = 0;
  TimestampTz asked_at_ = 0;
  bool slept_ = false;
};

}  // namespace live_views::read
