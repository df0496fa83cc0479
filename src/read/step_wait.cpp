#include "read/step_wait.hpp"

#include <utility>

#include "pg/compat.hpp"

namespace live_views::read {

using shared::CounterSet;

StepWait::StepWait(Snapshot snapshot, TimestampTz clock) : snapshot_(snapshot), clock_(clock) {
  find_database();
}

void StepWait::find_database() {
  shared::Database* found = shared::find_database();
  if (std::exchange(database_, found) != found && found != nullptr) {
    ddl_commits_ = found->counters[CounterSet::kCatalog].begun;
  }
}

bool StepWait::knows_catalogs() const {
  return database_->counters[CounterSet::kCatalog].covered >= ddl_commits_;
}

bool StepWait::step_covers_snapshot() const { return database_->step_snapshot.covers(*snapshot_); }

bool StepWait::can_move_to_step() const {
  return step_covers_snapshot() && database_->step_snapshot.can_be_copied();
}

bool StepWait::step_covers_clock() const { return database_->step_clock >= clock_; }

bool StepWait::has_all_input(const shared::ViewStatus& view) const {
  return database_->is_quiet(view.counters) || step_covers_snapshot();
}

bool StepWait::snapshot_sees(FullTransactionId step) const {
  // Older ones cannot be compared, and no snapshot is that old.
  constexpr uint64 kComparable = (uint64{1} << 31) - (uint64{1} << 24);
  const uint64 age =
      U64FromFullTransactionId(database_->step_next_xid) - U64FromFullTransactionId(step);
  return age > kComparable || shared::sees(*snapshot_, XidFromFullTransactionId(step));
}

bool StepWait::sleep(TimestampTz deadline, bool ask) {
  constexpr long kLongestNap = 100;
  const TimestampTz now = GetCurrentTimestamp();
  if (deadline != 0 && now >= deadline) return false;
  const long nap = deadline == 0
                       ? kLongestNap
                       : std::min(kLongestNap, TimestampDifferenceMilliseconds(now, deadline));
  const uint32 event = pg::wait_event(pg::WaitEvent::step);
  if (database_ == nullptr) {
    WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 2, event);
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
  } else if (!std::exchange(slept_, true)) {
    // The caller looks once more, so that a step that ends just now is not missed.
    ConditionVariablePrepareToSleep(&database_->stepped);
  } else {
    if (ask) database_->request_step();
    ConditionVariableTimedSleep(&database_->stepped, nap, event);
  }
  find_database();
  return true;
}

void StepWait::end() const {
  if (slept_) ConditionVariableCancelSleep();
}

}  // namespace live_views::read
