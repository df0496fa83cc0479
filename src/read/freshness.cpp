#include "read/freshness.hpp"

#include <utility>

#include "catalog/inputs.hpp"
#include "catalog/live_view.hpp"
#include "pg/compat.hpp"
#include "pg/list.hpp"
#include "read/halts.hpp"
#include "read/snapshot_marks.hpp"
#include "read/step_wait.hpp"
#include "shared/options.hpp"
#include "shared/own_writes.hpp"
#include "shared/requirements.hpp"

namespace live_views::read {
namespace {

using shared::Clock;
using shared::options;
using shared::Phase;

enum class Verdict : uint8 { stored, stored_at_step, undecided, compute, raise };

/// Has no destructor.
class FreshRead {
 public:
  FreshRead(const List* views, PlannedStmt* plan, Snapshot snapshot)
      : views_(views), plan_(plan), snapshot_(snapshot), movable_(is_movable(snapshot)) {}

  List* run() {
    if (TransactionIdIsValid(GetTopTransactionIdIfAny()) && options.max_staleness == 0) {
      rule_out_own_changes();
    }
    // The tables of a view that is computed are locked after the snapshot was taken, and could
    // have been rewritten in between. So the snapshot moves on, and the others must follow.
    int locked = 0;
    do {
      if (list_length(computed_) > locked) lock_tables(locked);
      locked = list_length(computed_);
      decide();
    } while (list_length(computed_) > locked);
    mark_used(snapshot_, mark_);
    count_computed();
    return computed_;
  }

 private:
  void rule_out_own_changes() {
    written_ = shared::own_writes();
    for (const Oid view : pg::Each<Oid>(views_)) {
      if (IsParallelWorker() || !is_maintained(view) || (shared::ran_ddl() && is_redefined(view))) {
        compute(view);
      }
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

  void rule_out_halted() {
    for (const Oid view : pg::Each<Oid>(views_)) {
      const auto halt =
          list_member_oid(computed_, view) ? std::nullopt : find_halt(view, snapshot_);
      if (!halt) continue;
      compute(view);
      if (halt->reason != Halt::Reason::runaway) continue;
      check_permissions();
      shared::raise_failure(halt->failure);
    }
  }

  void decide() {
    if (RecoveryInProgress()) return rule_out_halted();
    StepWait wait(snapshot_, GetCurrentStatementStartTimestamp());
    TimestampTz deadline = 0;
    while (!judge_all(wait)) {
      if (deadline == 0) deadline = GetCurrentTimestamp() + int64{1000} * options.max_read_wait;
      out_of_time_ = !wait.sleep(deadline);
    }
    wait.end();
  }

  /// Returns false if some view is worth waiting for.
  bool judge_all(const StepWait& wait) {
    bool undecided = false;
    bool at_step = false;
    const int computed = list_length(computed_);
    LWLockAcquire(shared::lock(), LW_SHARED);
    for (const Oid oid : pg::Each<Oid>(views_)) {
      if (list_member_oid(computed_, oid)) continue;
      const shared::View* view = wait.database() == nullptr ? nullptr : shared::find_view(oid);
      Verdict verdict = view == nullptr ? Verdict::compute : judge(view->status, wait);
      if (verdict == Verdict::undecided && (out_of_time_ || is_stuck(*wait.database()))) {
        verdict = Verdict::compute;
      }
      if (verdict == Verdict::raise) raise(view->failure);
      if (verdict == Verdict::compute) compute(oid);
      undecided = undecided || verdict == Verdict::undecided;
      at_step = at_step || verdict == Verdict::stored_at_step;
    }
    const bool goes_on = list_length(computed_) > computed;
    if (at_step && !undecided && !goes_on) {
      wait.database()->step_snapshot.copy_into(snapshot_);
      mark_ = wait.step_covers_clock() ? Mark::at_timely_step : Mark::at_step;
    }
    LWLockRelease(shared::lock());
    return goes_on || !undecided;
  }

  Verdict judge(const shared::ViewStatus& view, const StepWait& wait) const {
    if (options.max_staleness > 0 && is_recent_enough(view, wait)) return Verdict::stored;
    if (view.phase != Phase::live && !view.raises) return Verdict::compute;
    if (view.counters.overlaps(written_)) return Verdict::compute;
    if (!wait.knows_catalogs()) return Verdict::undecided;
    if (view.raises) return wait.has_all_input(view) ? Verdict::raise : Verdict::undecided;
    // Serializable snapshot isolation must see which rows of the tables are read.
    if (IsolationIsSerializable() || view.clock == Clock::coarse) return Verdict::compute;

    const Mark needed = view.clock == Clock::none ? Mark::at_step : Mark::at_timely_step;
    if (mark_of(snapshot_) >= needed && wait.snapshot_sees(view.live_since)) return Verdict::stored;
    // The later statements of a transaction can use stored rows only if it stands at a step.
    const bool prefers_step = movable_ && IsolationUsesXactSnapshot();
    if (view.clock == Clock::none && !prefers_step && wait.snapshot_sees(view.witness)) {
      return wait.has_all_input(view) ? Verdict::stored : Verdict::undecided;
    }
    if (!movable_) return Verdict::compute;
    const bool timely = view.clock == Clock::none || wait.step_covers_clock();
    return timely && wait.can_move_to_step() ? Verdict::stored_at_step : Verdict::undecided;
  }

  static bool is_recent_enough(const shared::ViewStatus& view, const StepWait& wait) {
    if (view.phase != Phase::live && view.phase != Phase::behind) return false;
    const bool at_step = view.phase == Phase::live && view.clock == Clock::none;
    return !TimestampDifferenceExceeds(at_step ? wait.database()->step_clock : view.live_clock,
                                       GetCurrentTimestamp(), options.max_staleness);
  }

  /// Spares each reader the whole wait while the worker is stopped or busy for long.
  static bool is_stuck(const shared::Database& database) {
    const int64 patience =
        int64{1000} * (int64{options.max_read_wait} + shared::kIdleTickMilliseconds);
    return GetCurrentTimestamp() - database.step_clock > patience;
  }

  [[noreturn]] void raise(const shared::Failure& shared_failure) {
    const shared::Failure failure = shared_failure;
    LWLockRelease(shared::lock());
    check_permissions();
    shared::raise_failure(failure);
  }

  void compute(Oid view) { computed_ = lappend_oid(computed_, view); }

  void lock_tables(int first) {
    check_permissions();
    for (int index = first; index < list_length(computed_); ++index) {
      const Oid view = list_nth_oid(computed_, index);
      if (!catalog::is_populated(view)) catalog::raise_unpopulated(view);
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
  bool permitted_ = false;
  bool out_of_time_ = false;
  Mark mark_ = Mark::used;
  List* computed_ = NIL;
};

}  // namespace

List* choose_views_to_compute(const List* views, PlannedStmt* plan, Snapshot snapshot) {
  return FreshRead(views, plan, snapshot).run();
}

}  // namespace live_views::read
