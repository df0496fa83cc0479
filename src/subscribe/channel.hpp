#pragma once

// LISTEN and NOTIFY. All of these may raise.

#include "engine/delta.hpp"
#include "subscribe/streams.hpp"

namespace live_views::subscribe {

const char* channel_of(Oid view);

/// Called when this session runs LISTEN. It counts as a listener until it ends.
void note_listener(const char* channel);
/// The argument for `listeners`.
std::size_t listener_counter(const char* channel);

Counts count_rows(const engine::Delta& changes);

/// Notifies the view's channel when this transaction commits. `step` is 0 if it is not logged.
void announce(Oid view, Counts counts, Step step);

}  // namespace live_views::subscribe
