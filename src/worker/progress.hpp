#pragma once

// Work that makes no progress for `live_views.timeout` is cancelled. If that fails too, as when the
// process is stopped, the launcher misses the heartbeat and ends it.

#include "shared/state.hpp"

namespace live_views::worker {

/// Starts the timeout anew. Cheap enough to call for each batch of rows.
void note_progress();
/// Stops the timeout until the next progress.
void note_waiting();

/// Work that cannot be done in slices is followed by a rest, so that it cannot starve other views.
inline TimestampTz end_of_rest(TimestampTz started, int times_as_long = 3) {
  const TimestampTz now = GetCurrentTimestamp();
  return now + times_as_long * (now - started);
}

inline constexpr TimestampTz milliseconds(int64 count) { return count * 1000; }

}  // namespace live_views::worker
