#pragma once

// Text such as 'now' or 'today' reads the clock when it is parsed, and whether any row holds such
// text shows only at run time. So the worker evaluates a view with the transaction's clock out of
// range, which makes parsing that text an error.

#include "pg/postgres.hpp"

namespace live_views::eval {

void hide_clock();
/// Does nothing unless it is hidden.
void show_clock();

/// Parsing a time of day reads the clock for the zone's offset, whatever the text. This lets the
/// expression's own casts see it, where it has no bearing on their result.
void spare_times_of_day(ExprState* expression);

/// An error context callback. It notes that error, and keeps EXCEPTION WHEN OTHERS from taking it.
void note_clock_reading(void* /*argument*/);
/// Whether there was one since the clock was hidden.
bool was_clock_read();

/// Runs `body`, which may raise or throw, with that callback.
template <class Body>
void watch_clock(Body&& body) {
  ErrorContextCallback watch{error_context_stack, note_clock_reading, nullptr};
  error_context_stack = &watch;
  try {
    body();
  } catch (...) {
    error_context_stack = watch.previous;
    throw;
  }
  error_context_stack = watch.previous;
}

}  // namespace live_views::eval
