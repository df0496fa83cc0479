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
  /// The worker has taken in all DDL that this backend can have seen.
  bool knows_catalogs() const;
  bool step_covers_snapshot() const;
  bool can_move_to_step() const;
  bool step_covers_clock() const;
  /// The view has had all the input that the snapshot sees.
  bool has_all_input(const shared::ViewStatus& view) const;
  bool snapshot_sees(FullTransactionId step) const;

  /// Asks for a step if `ask`, and sleeps until one has passed, or may have. Returns false at the
  /// deadline, of which zero is none. May raise.
  bool sleep(TimestampTz deadline, bool ask = true);
  void end() const;

 private:
  void find_database();

  Snapshot snapshot_;
  TimestampTz clock_;
  shared::Database* database_ = nullptr;
  uint64 ddl_commits_ = 0;
  bool slept_ = false;
};

}  // namespace live_views::read
