#pragma once

#include "subscribe/streams.hpp"

namespace live_views::subscribe {

/// Sleeps until the bell has rung more than `rings` times, or the deadline, or for a fraction of a
/// second at most: the caller looks again then, which also finds what rings no bell.
///
/// `statement` is the executor state of the calling query. If that reads no table, it gives up its
/// snapshot for the time, and so does not hold back vacuum. May raise.
void wait_for_bell(Bell& bell, uint64 rings, TimestampTz deadline, EState* statement);

}  // namespace live_views::subscribe
