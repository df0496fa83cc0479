#pragma once

#include "worker/step/watchdog.hpp"

namespace live_views::worker {

/// One transaction of the dataflow worker, which takes the views from one snapshot to the next.
struct Step {
  const shared::Lane& lane;
  uint64 number;
  /// The value of now().
  TimestampTz clock;
  TimestampTz previous_clock;
  /// Someone waits for this step.
  bool wanted;
  /// No row that this step's input names was removed by a transaction older than this.
  TransactionId input_xmin;

  /// What the step leaves for later ones: the oldest transaction whose rows are still to be read,
  /// and when there is work to do even if nothing commits.
  TransactionId needed_xmin;
  TimestampTz next_due = kNever;
  /// The fewest blocks that a view has yet to load. Such views get the step's time for loads.
  uint64 shortest_load = std::numeric_limits<uint64>::max();
  /// When the first of them began, or zero. Longer loads before it take none of its time.
  TimestampTz slice_start = 0;

  void hold_back_vacuum(TransactionId xmin) {
    if (TransactionIdPrecedes(xmin, needed_xmin)) needed_xmin = xmin;
  }
  void step_again_by(TimestampTz time) { next_due = std::min(next_due, time); }
  void step_again_soon() { step_again_by(clock + milliseconds(10)); }

  /// Loads go on in slices, so that views which are live keep up.
  bool has_time_left() const {
    return GetCurrentTimestamp() - std::max(clock, slice_start) <
           milliseconds(lane.step_wanted ? 2 : 50);
  }
};

}  // namespace live_views::worker
