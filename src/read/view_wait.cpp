#include "read/view_wait.hpp"

#include <utility>

#include "catalog/live_view.hpp"
#include "catalog/saved_settings.hpp"
#include "pg/compat.hpp"
#include "pg/maintenance.hpp"
#include "read/step_wait.hpp"
#include "shared/options.hpp"
#include "shared/own_writes.hpp"
#include "shared/requirements.hpp"

namespace live_views::read {
namespace {

using shared::Phase;

enum class Goal : uint8 { planned, stored, live };

/// Has no destructor.
class ViewWait {
 public:
  ViewWait(Oid view, Snapshot snapshot, Goal goal)
      : view_(view), snapshot_(snapshot), goal_(goal), wait_(snapshot, started_) {}

  bool run(TimestampTz deadline) {
    if (RecoveryInProgress()) {
      ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
              errmsg("live views are not maintained during recovery"),
              errhint("Run this on the primary server."));
    }
    bool reached = false;
    do {
      check_is_maintained();
      LWLockAcquire(shared::lock(), LW_SHARED);
      reached = look();
      LWLockRelease(shared::lock());
      if (failure_) shared::raise_failure(failure_);
    } while (!reached && wait_.sleep(deadline, covering_step_ == 0 ? lane_ : 0));
    wait_.end();
    return reached;
  }

  TimestampTz clock() const { return clock_; }

 private:
  void check_is_maintained() const {
    AcceptInvalidationMessages();
    catalog::require_live_view(view_);
    if (!catalog::is_populated(view_)) catalog::raise_unpopulated(view_);
    // The worker may be waiting for this very transaction, out of the deadlock detector's sight.
    const int patience = std::max(shared::options.max_read_wait, 1000);
    if (TimestampDifferenceExceeds(started_, GetCurrentTimestamp(), patience) &&
        may_block_worker()) {
      ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
              errmsg("cannot wait for live view \"%s\" in this transaction", get_rel_name(view_)),
              errdetail("The view may have to wait for this transaction, or for its locks."),
              errhint("Commit first. Reading the view is possible at any time."));
    }
  }

  bool may_block_worker() const {
    if (last_seen_.phase == Phase::live) return false;
    // The worker's locks queue behind those that wait for ours.
    if (pg::blocks_relation_lock()) return true;
    return last_seen_.phase != Phase::loading &&
           (TransactionIdIsValid(GetTopTransactionIdIfAny()) ||
            last_seen_.counters.overlaps(shared::own_writes()));
  }

  bool look() {
    const shared::Database* database = wait_.database();
    const shared::View* view = database == nullptr ? nullptr : shared::find_view(view_);
    last_seen_ = view == nullptr ? shared::ViewStatus() : view->status;
    const shared::LaneSet lane_now = view == nullptr ? 1 : wait_.lane_of(*view).bit();
    if (std::exchange(lane_, lane_now) != lane_now || view == nullptr) covering_step_ = 0;
    if (view == nullptr) {
      if (database != nullptr) note_why_not_started(*database);
      return false;
    }
    const shared::ViewStatus& status = view->status;
    const shared::Lane& lane = wait_.lane_of(*view);
    const shared::StepRecord& step = lane.last_step;
    if (!wait_.knows_catalogs(step)) return false;
    if (goal_ == Goal::planned) return status.fingerprint != 0 || status.phase > Phase::starting;

    const bool needs_step = goal_ == Goal::live || status.phase != Phase::live;
    const bool covered = needs_step ? wait_.covers_snapshot(step) : wait_.has_all_input(*view);
    if (!covered) return false;
    if (status.clock != shared::Clock::none && !wait_.covers_clock(step)) return false;
    if (covering_step_ == 0) covering_step_ = lane.step;
    if (status.phase == Phase::error) failure_ = view->failure;
    if (status.phase == Phase::paused) failure_ = shared::view_is_paused();
    if (status.phase != Phase::live) {
      return goal_ == Goal::stored && status.settled_step >= covering_step_;
    }
    clock_ = status.clock == shared::Clock::none ? step.clock : status.live_clock;
    if (status.clock != shared::Clock::none && clock_ < started_) return false;
    if (goal_ == Goal::live && wait_.step_to_move_to(lane_) == nullptr) {
      covering_step_ = 0;
      return false;
    }
    if (goal_ == Goal::live) step.snapshot.copy_into(snapshot_);
    return true;
  }

  /// A setting may just have been fixed, so the workers get one more chance.
  void note_why_not_started(const shared::Database& database) {
    if (!TimestampDifferenceExceeds(started_, GetCurrentTimestamp(), 500)) return;
    failure_ = database.failure;
  }

  Oid view_;
  Snapshot snapshot_;
  Goal goal_;
  TimestampTz started_ = GetCurrentTimestamp();
  StepWait wait_;
  shared::LaneSet lane_ = 0;
  /// The first step of that lane that was seen to cover the snapshot.
  uint64 covering_step_ = 0;
  shared::ViewStatus last_seen_;
  shared::Failure failure_;
  TimestampTz clock_ = 0;
};

bool wait_from_now(Oid view, Goal goal, TimestampTz deadline) {
  const shared::Database* database = shared::find_database();
  if (database == nullptr || database->first_lane().pid == 0) shared::request_launch(MyDatabaseId);
  Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
  const bool reached = ViewWait(view, snapshot, goal).run(deadline);
  UnregisterSnapshot(snapshot);
  return reached;
}

}  // namespace

void require_readable_view(Oid view) {
  catalog::require_live_view(view);
  if (!pg::may_select(view)) aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_MATVIEW, get_rel_name(view));
}

bool wait_until_stored(Oid view, TimestampTz deadline) {
  return wait_from_now(view, Goal::stored, deadline);
}

void wait_until_planned(Oid view) { wait_from_now(view, Goal::planned, 0); }

TimestampTz move_to_live_step(Oid view, Snapshot snapshot) {
  ViewWait wait(view, snapshot, Goal::live);
  wait.run(0);
  return wait.clock();
}

}  // namespace live_views::read
