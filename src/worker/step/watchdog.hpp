#pragma once

// A timer that cancels a view's work when that makes no progress for `live_views.timeout`, holds up
// other views, or keeps a lock that someone waits for. If that fails too, as when the process is
// stopped, the launcher misses the heartbeat and ends it.

#include "shared/state.hpp"
#include "worker/step/backoff.hpp"
#include "worker/step/failure.hpp"

namespace live_views::worker {

/// Once, as the worker starts. May raise.
void install_watchdog();
/// As a step begins.
void note_step();
/// Starts the timeout anew. Cheap enough to call for each batch of rows.
void note_progress();
/// Operators are passing rows, though they may never finish. Throws if they are to stop.
void note_rows();
/// Stops the timeout until the next progress.
void note_waiting();

/// Why work was last cancelled in this step. A cancel from outside counts as a timeout.
Cause cause_of_cancel();
/// Someone waits for a lock that this step keeps until its end, so it should write no more.
bool must_give_way();

/// Work that holds up the lane's other views is cancelled long before the timeout, so that its view
/// can go on in the slow lane. This gives the counters that more than one view watches, or null if
/// nothing is to be cancelled for that reason.
void watch_for_stalls(const shared::CounterSet* shared_counters);

/// The time in which the worker does one piece of work, for one view or for all that share it.
class Turn {
 public:
  /// The view watches `counters`, and a move to the slow lane would have it load `blocks` again.
  Turn(const shared::CounterSet& counters, uint64 blocks);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

  /// The work is known to end, though it may pass no rows for long.
  static void allow_silence();
  /// The work is all in operators, which can be stopped even where they need no subtransaction.
  static void allow_exceptions();
};

}  // namespace live_views::worker
