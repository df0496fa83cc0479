#pragma once

// A view's work that makes no progress for `live_views.timeout` is cancelled. If that fails too, as
// when the process is stopped, the launcher misses the heartbeat and ends it.

#include "shared/state.hpp"

namespace live_views::worker {

/// Once, as the worker starts. May raise.
void install_watchdog();
/// Starts the timeout anew. Cheap enough to call for each batch of rows.
void note_progress();
/// Operators are passing rows, though they may never finish.
void note_rows();
/// Stops the timeout until the next progress.
void note_waiting();

/// While one is on, work that holds up the lane's other views is cancelled long before the timeout,
/// so that its view can go on in the slow lane. The innermost one counts.
class StallWatch {
 public:
  explicit StallWatch(bool on);
  StallWatch(const StallWatch&) = delete;
  StallWatch& operator=(const StallWatch&) = delete;
  ~StallWatch();

  /// Whether one has, since `forget`.
  static bool has_cancelled();
  static void forget();

 private:
  bool was_on_;
};

/// Work that cannot be done in slices is followed by a rest, so that it cannot starve other views.
inline TimestampTz end_of_rest(TimestampTz started, int times_as_long = 3) {
  const TimestampTz now = GetCurrentTimestamp();
  return now + times_as_long * (now - started);
}

inline constexpr TimestampTz milliseconds(int64 count) { return count * 1000; }

}  // namespace live_views::worker
