#include "read/freshness.hpp"

#include <utility>

#include "catalog/inputs.hpp"
#include "catalog/live_view.hpp"
#include "pg/compat.hpp"
#include "pg/list.hpp"
#include "read/snapshot_marks.hpp"
#include "read/standby_notices.hpp"
#include "read/step_wait.hpp"
#include "read/verdict.hpp"
#include "shared/options.hpp"
#include "shared/own_writes.hpp"
#include "shared/requirements.hpp"

namespace live_views::read {
namespace {

using shared::Clock;
using shared::options;
using shared::Phase;

/// A transaction waits this little for lanes that its first statement does not need.
bool has_tried_patience(TimestampTz since) {
  constexpr int kMilliseconds = 50;
  return TimestampDifferenceExceeds(since, GetCurrentTimestamp(), kMilliseconds);
}

/// Has no destructor.
class FreshRead {
 public:
  FreshRead(const List* views, PlannedStmt* plan, Snapshot snapshot)
      : views_(views), plan_(plan), snapshot_(snapshot), movable_(is_movable(snapshot)) {}

  List* run() {
    if (TransactionIdIsValid(GetTopTransactionIdIfAny()) && options.max_staleness == 0) {
      find_own_changes();
    }
    // The tables of a view that is computed are locked after the snapshot was taken, and could
    // have been rewritten in between. So the snapshot moves on, and the others must follow.
    int locked = 0;
    do {
      if (list_length(computed_) > locked) lock_tables(locked);
      locked = list_length(computed_);
      judge_until_decided();
    } while (list_length(computed_) > locked);
    mark_used(snapshot_, mark_, step_lanes_);
    count_computed();
    return computed_;
  }

 private:
  void find_own_changes() {
    written_ = shared::own_writes();
    // A parallel worker does not hold the locks that show what its leader has written.
    has_unknown_writes_ = IsParallelWorker();
    if (has_unknown_writes_ || !shared::ran_ddl()) return;
    for (const Oid view : pg::Each<Oid>(views_)) {
      if (!is_maintained(view) || is_redefined(view)) redefined_ = lappend_oid(redefined_, view);
    }
  }

  static shared::ViewStatus status_of(Oid view) {
    LWLockAcquire(shared::lock(), LW_SHARED);
    const shared::View* found = shared::find_view(view);
    const shared::ViewStatus status = found == nullptr ? shared::ViewStatus() : found->status;
    LWLockRelease(shared::lock());
    return status;
  }

  static bool is_maintained(Oid view) {
    const shared::ViewStatus status = status_of(view);
    return status.phase == Phase::live || status.raises;
  }

  bool is_redefined(Oid view) {
    check_stack_depth();
    if (!catalog::is_populated(view)) return true;
    check_permissions();
    const catalog::Inputs inputs = catalog::analyze_as_owner(view);
    if (inputs.fingerprint() != status_of(view).fingerprint) return true;
    for (const Oid table : pg::Each<Oid>(inputs.tables)) {
      if (catalog::is_live_view(table) && is_redefined(table)) return true;
    }
    return false;
  }

  void judge_on_standby() {
    for (const Oid view : pg::Each<Oid>(views_)) {
      if (list_member_oid(computed_, view)) continue;
      const std::optional<StandbyNotice> notice = find_notice(view, snapshot_);
      const Decision decision =
          decide({.is_live = !notice,
                  .raises = notice && notice->reason == StandbyNotice::Reason::runaway,
                  .is_on_standby = true});
      if (decision.verdict == Verdict::compute) compute(view, decision);
      if (notice && decision.verdict == Verdict::raise) raise(notice->failure);
    }
  }

  void judge_until_decided() {
    if (RecoveryInProgress()) return judge_on_standby();
    StepWait wait(snapshot_, GetCurrentStatementStartTimestamp());
    TimestampTz started = 0;
    while (!judge_all(wait)) {
      if (started == 0) started = GetCurrentTimestamp();
      out_of_time_ = !wait.sleep(started + int64{1000} * options.max_read_wait, awaited_lanes_);
      is_impatient_ = has_tried_patience(started);
    }
    wait.end();
  }

  /// Returns false if some view is worth waiting for.
  bool judge_all(const StepWait& wait) {
    const int computed = list_length(computed_);
    LWLockAcquire(shared::lock(), LW_SHARED);
    bool undecided = false;
    bool moves = false;
    awaited_lanes_ = 0;
    for_each_stored(wait, [&](const shared::View& view) {
      const Decision decision = decide(facts_of(view, wait));
      const Verdict verdict = decision.verdict;
      if (verdict == Verdict::raise) {
        const shared::Failure failure = view.failure;
        LWLockRelease(shared::lock());
        raise(failure);
      }
      if (verdict == Verdict::compute) return compute(view.key.view, decision);
      if (verdict != Verdict::stored) awaited_lanes_ |= wait.lane_of(view).bit();
      undecided = undecided || verdict == Verdict::wait;
      moves = moves || verdict == Verdict::stored_at_step;
    });
    if (moves && !undecided && list_length(computed_) == computed) undecided = !move_to_step(wait);
    LWLockRelease(shared::lock());
    return list_length(computed_) > computed || !undecided;
  }

  /// Visits the views that are not to be computed so far.
  template <class Visit>
  void for_each_stored(const StepWait& wait, Visit visit) {
    for (const Oid oid : pg::Each<Oid>(views_)) {
      if (list_member_oid(computed_, oid)) continue;
      const shared::View* view = wait.database() == nullptr ? nullptr : shared::find_view(oid);
      if (view == nullptr) {
        compute(oid, decide({.is_live = false}));
      } else {
        visit(*view);
      }
    }
  }

  /// If there is no such step yet, gives up on the views that are not worth waiting for.
  bool move_to_step(const StepWait& wait) {
    const shared::Database& database = *wait.database();
    const shared::LaneSet needed = awaited_lanes_;
    // The later statements of the transaction may read any view.
    if (IsolationUsesXactSnapshot() && !is_impatient_ && !out_of_time_) {
      for (const shared::Lane& lane : database.lanes.first(options.max_workers)) {
        const TimestampTz busy_since = lane.busy_since;
        const bool is_prompt = busy_since == 0 || !has_tried_patience(busy_since);
        if (lane.latch != nullptr && is_prompt && !gives_up_on(lane)) awaited_lanes_ |= lane.bit();
      }
    }
    const shared::StepRecord* step = wait.step_to_move_to(awaited_lanes_);
    bool fits = step != nullptr;
    for_each_stored(wait, [&](const shared::View& view) {
      if (!fits || (needed & wait.lane_of(view).bit()) == 0 || accepts_age_of(view, wait)) return;
      fits = wait.was_live_at(view, *step) &&
             (view.status.clock == Clock::none || wait.covers_clock(*step));
    });
    if (fits) {
      step->snapshot.copy_into(snapshot_);
      mark_ = wait.covers_clock(*step) ? Mark::at_timely_step : Mark::at_step;
      step_lanes_ = step->lanes;
      return true;
    }
    for_each_stored(wait, [&](const shared::View& view) {
      ReadFacts facts = facts_of(view, wait);
      facts.lacks_common_step = true;
      const Decision decision = decide(facts);
      if (decision.verdict == Verdict::compute) compute(view.key.view, decision);
    });
    return false;
  }

  ReadFacts facts_of(const shared::View& view, const StepWait& wait) const {
    const shared::ViewStatus& status = view.status;
    const shared::Lane& lane = wait.lane_of(view);
    const Mark needed = status.clock == Clock::none ? Mark::at_step : Mark::at_timely_step;
    const bool is_quiet = lane.is_quiet(status.counters);
    return {
        .is_live = status.phase == Phase::live,
        .raises = status.raises,
        .uses_clock = status.clock != Clock::none,
        .has_coarse_clock = status.clock == Clock::coarse,
        .accepts_age = accepts_age_of(view, wait),
        .has_redefined_view = list_member_oid(redefined_, view.key.view),
        .has_written_table = has_unknown_writes_ || status.counters.overlaps(written_),
        .is_serializable = IsolationIsSerializable(),
        .keeps_snapshot = IsolationUsesXactSnapshot(),
        .can_move_snapshot = movable_,
        .stands_at_step = mark_of(snapshot_) >= needed && (lanes_of(snapshot_) & lane.bit()) != 0 &&
                          wait.snapshot_sees(view, status.live_since),
        .sees_last_input = wait.snapshot_sees(view, status.last_input_xid),
        .knows_catalogs = wait.knows_catalogs(lane.last_step),
        .knows_all_ddl = lane.database->counters[shared::CounterSet::kCatalog].begun ==
                         lane.last_step.ddl_commits,
        .is_quiet = is_quiet,
        .has_all_input = is_quiet || wait.covers_snapshot(lane.last_step),
        .is_worth_waiting_for = !gives_up_on(lane),
    };
  }

  static bool accepts_age_of(const shared::View& view, const StepWait& wait) {
    const shared::ViewStatus& status = view.status;
    if (options.max_staleness == 0) return false;
    if (status.phase != Phase::live && status.phase != Phase::behind) return false;
    const bool at_step = status.phase == Phase::live && status.clock == Clock::none;
    return !TimestampDifferenceExceeds(
        at_step ? wait.lane_of(view).last_step.clock : status.live_clock, GetCurrentTimestamp(),
        options.max_staleness);
  }

  /// Readers are spared the whole wait while a worker is stopped or busy for long.
  bool gives_up_on(const shared::Lane& lane) const {
    const int64 patience =
        int64{1000} * (int64{options.max_read_wait} + shared::kIdleTickMilliseconds);
    return out_of_time_ || GetCurrentTimestamp() - lane.last_step.clock > patience;
  }

  [[noreturn]] void raise(const shared::Failure& failure) {
    check_permissions();
    shared::raise_failure(failure);
  }

  void compute(Oid view, const Decision& decision) {
    computed_ = lappend_oid(computed_, view);
    reasons_ = lappend(reasons_, const_cast<char*>(decision.reason));
  }

  void lock_tables(int first) {
    check_permissions();
    for (int index = first; index < list_length(computed_); ++index) {
      const Oid view = list_nth_oid(computed_, index);
      if (!catalog::is_populated(view)) catalog::raise_unpopulated(view);
      ereport(DEBUG1,
              errmsg_internal("running the query of live view \"%s\": %s", get_rel_name(view),
                              static_cast<const char*>(list_nth(reasons_, index))));
      catalog::lock_all_tables(view);
    }
    if (movable_) move_to_present(snapshot_);
  }

  /// The executor does that only later, and others must learn nothing from locks and errors.
  void check_permissions() {
    if (!std::exchange(permitted_, true)) pg::check_permissions(plan_);
  }

  void count_computed() const {
    for (const Oid oid : pg::Each<Oid>(computed_)) {
      LWLockAcquire(shared::lock(), LW_SHARED);
      if (shared::View* view = shared::find_view(oid)) ++view->fallback_reads;
      LWLockRelease(shared::lock());
    }
  }

  const List* views_;
  PlannedStmt* plan_;
  Snapshot snapshot_;
  bool movable_;
  shared::CounterSet written_;
  bool has_unknown_writes_ = false;
  List* redefined_ = NIL;
  bool permitted_ = false;
  bool out_of_time_ = false;
  bool is_impatient_ = false;
  shared::LaneSet awaited_lanes_ = 0;
  Mark mark_ = Mark::used;
  shared::LaneSet step_lanes_ = 0;
  List* computed_ = NIL;
  /// One for each of those.
  List* reasons_ = NIL;
};

}  // namespace

List* choose_views_to_compute(const List* views, PlannedStmt* plan, Snapshot snapshot) {
  return FreshRead(views, plan, snapshot).run();
}

}  // namespace live_views::read
