#include "read/step_wait.hpp"

#include <utility>

#include "pg/compat.hpp"

namespace live_views::read {

using shared::CounterSet;

constexpr int kLongestNap = 100;
constexpr int kLongestNapForSeveral = 20;

StepWait::StepWait(Snapshot snapshot, TimestampTz clock) : snapshot_(snapshot), clock_(clock) {
  find_database();
}

void StepWait::find_database() {
  shared::Database* found = shared::find_database();
  if (std::exchange(database_, found) != found && found != nullptr) {
    ddl_commits_ = found->counters[CounterSet::kCatalog].begun;
  }
}

bool StepWait::knows_catalogs(const shared::StepRecord& step) const {
  return step.ddl_commits >= ddl_commits_;
}

bool StepWait::covers_snapshot(const shared::StepRecord& step) const {
  return step.snapshot.covers(*snapshot_);
}

const shared::StepRecord* StepWait::step_to_move_to(shared::LaneSet lanes) const {
  const shared::StepRecord& step = std::has_single_bit(lanes)
                                       ? database_->lanes[std::countr_zero(lanes)].last_step
                                       : database_->joint.last;
  const bool fits = (step.lanes & lanes) == lanes && knows_catalogs(step) &&
                    covers_snapshot(step) && step.snapshot.can_be_copied();
  return fits ? &step : nullptr;
}

bool StepWait::has_all_input(const shared::View& view) const {
  return lane_of(view).is_quiet(view.status.counters) || covers_snapshot(lane_of(view).last_step);
}

/// Such a transaction cannot be compared, and no snapshot is that old.
bool StepWait::is_ancient(const shared::View& view, FullTransactionId step) const {
  constexpr uint64 kComparable = (uint64{1} << 31) - (uint64{1} << 24);
  return U64FromFullTransactionId(lane_of(view).step_next_xid) - U64FromFullTransactionId(step) >
         kComparable;
}

bool StepWait::snapshot_sees(const shared::View& view, FullTransactionId step) const {
  if (!FullTransactionIdIsValid(step)) return false;
  return is_ancient(view, step) || shared::sees(*snapshot_, XidFromFullTransactionId(step));
}

bool StepWait::was_live_at(const shared::View& view, const shared::StepRecord& step) const {
  const FullTransactionId since = view.status.live_since;
  return is_ancient(view, since) || step.snapshot.includes(XidFromFullTransactionId(since));
}

/// A lane that is asked again after each step would spin while another is in a long one.
void StepWait::ask(shared::LaneSet lanes, TimestampTz now) {
  const bool is_pending =
      std::popcount(lanes) > 1 && (database_->joint.wanted.fetch_or(lanes) & lanes) == lanes;
  if (is_pending && !TimestampDifferenceExceeds(asked_at_, now, kLongestNapForSeveral)) return;
  asked_at_ = now;
  database_->request_step(lanes);
}

bool StepWait::sleep(TimestampTz deadline, shared::LaneSet lanes) {
  const TimestampTz now = GetCurrentTimestamp();
  if (deadline != 0 && now >= deadline) return false;
  long nap = std::popcount(lanes) > 1 ? kLongestNapForSeveral : kLongestNap;
  if (deadline != 0) nap = std::min(nap, TimestampDifferenceMilliseconds(now, deadline));
  const uint32 event = pg::wait_event(pg::WaitEvent::step);
  if (database_ == nullptr) {
    WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 2, event);
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
  } else if (!std::exchange(slept_, true)) {
    // The caller looks once more, so that a step that ends just now is not missed.
    ConditionVariablePrepareToSleep(&database_->stepped);
  } else {
    ask(lanes, now);
    ConditionVariableTimedSleep(&database_->stepped, nap, event);
  }
  find_database();
  return true;
}

void StepWait::end() const {
  if (slept_) ConditionVariableCancelSleep();
}

}  // namespace live_views::read
