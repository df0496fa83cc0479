#include "worker/joint_step.hpp"

#include <utility>

#include "pg/compat.hpp"
#include "shared/options.hpp"
#include "worker/step/watchdog.hpp"

namespace live_views::worker {

void JointStep::join(Snapshot snapshot, TimestampTz& clock, TimestampTz patience) {
  if ((joint_.wanted & lane_.bit()) == 0) return;
  const TimestampTz arrived_at = GetCurrentTimestamp();
  LWLockAcquire(shared::lock(), LW_EXCLUSIVE);
  joint_.arrived |= lane_.bit();
  if (!is_blocked(arrived_at)) lane_.database->request_step(missing_lanes());
  for (TimestampTz now = arrived_at; (joint_.arrived & lane_.bit()) != 0;) {
    const TimestampTz until = deadline(arrived_at, patience);
    if (is_blocked(now) || (now >= until && joint_.arrived == lane_.bit())) {
      // While some are missing, the request stands, and they call this lane when they arrive.
      if (missing_lanes() == 0 && !is_blocked(now)) joint_.wanted &= ~lane_.bit();
      joint_.arrived &= ~lane_.bit();
    } else if (now >= until) {
      begin(now);
    } else {
      LWLockRelease(shared::lock());
      WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
                TimestampDifferenceMilliseconds(now, until), pg::wait_event(pg::WaitEvent::step));
      ResetLatch(MyLatch);
      LWLockAcquire(shared::lock(), LW_EXCLUSIVE);
      now = GetCurrentTimestamp();
    }
  }
  if ((joint_.unfinished & lane_.bit()) != 0) {
    number_ = joint_.number;
    shared::advance_snapshot(snapshot, joint_.under_way.snapshot.start());
    clock = joint_.under_way.clock;
  }
  LWLockRelease(shared::lock());
}

shared::LaneSet JointStep::missing_lanes() const {
  return joint_.wanted & lane_.database->running_lanes() & ~joint_.arrived;
}

TimestampTz JointStep::deadline(TimestampTz arrived_at, TimestampTz patience) const {
  const shared::LaneSet missing = missing_lanes();
  TimestampTz latest = 0;
  for (const shared::Lane& other : lane_.database->lanes) {
    if ((missing & other.bit()) == 0) continue;
    const TimestampTz busy_since = other.busy_since;
    latest = std::max(latest, std::min(busy_since == 0 ? arrived_at : busy_since, arrived_at));
  }
  return latest + patience;
}

/// Readers wait for the step under way, until they give up.
bool JointStep::is_blocked(TimestampTz now) const {
  return joint_.unfinished != 0 &&
         now - joint_.under_way.clock < milliseconds(shared::options.max_read_wait);
}

/// Each lane that has arrived has committed its last step, and holds an older snapshot.
void JointStep::begin(TimestampTz now) const {
  shared::StepRecord& step = joint_.under_way;
  step.snapshot.store(*GetLatestSnapshot());
  step.lanes = joint_.unfinished = std::exchange(joint_.arrived, 0);
  step.clock = now;
  step.ddl_commits = PG_UINT64_MAX;
  joint_.wanted &= ~step.lanes;
  ++joint_.number;
  for (const shared::Lane& member : lane_.database->lanes) {
    if ((step.lanes & member.bit()) == 0) continue;
    step.clock = std::max(step.clock, member.last_step.clock);
    member.wake();
  }
}

void JointStep::finish(std::span<const TransactionId> own, uint64 ddl_commits) {
  if (number_ == 0 || std::exchange(number_, 0) != joint_.number) return;
  joint_.under_way.snapshot.add(own);
  joint_.under_way.ddl_commits = std::min(joint_.under_way.ddl_commits, ddl_commits);
  joint_.unfinished &= ~lane_.bit();
  if (joint_.unfinished == 0) std::swap(joint_.last, joint_.under_way);
}

}  // namespace live_views::worker
