#pragma once

#include "shared/state.hpp"

namespace live_views::worker {

/// One lane's part in a step that several take under the same snapshot. Readers ask for those, and
/// no lane waits long for another: one that is late is left out.
class JointStep {
 public:
  /// If readers want this lane in a joint step, waits for the others, and moves the snapshot and
  /// the clock on to those that they all get. May raise.
  void join(Snapshot snapshot, TimestampTz& clock, TimestampTz patience);
  /// Once the lane's step has committed. The caller holds the shared state's lock.
  void finish(std::span<const TransactionId> own, uint64 ddl_commits);

 private:
  shared::LaneSet missing_lanes() const;
  /// Until when the lanes that are missing are worth waiting for.
  TimestampTz deadline(TimestampTz arrived_at, TimestampTz patience) const;
  bool is_blocked(TimestampTz now) const;
  void begin(TimestampTz now) const;

  shared::Lane& lane_ = *shared::own_lane;
  shared::JointSteps& joint_ = lane_.database->joint;
  /// Of the joint step that this lane is in, or zero.
  uint64 number_ = 0;
};

}  // namespace live_views::worker
