#pragma once

// Text such as 'now' or 'today' reads the clock when it is parsed, and whether any row holds such
// text shows only at run time. The server looks for a word among the time zone abbreviations before
// its own keywords. So while the worker evaluates a view, those words are abbreviations of a zone
// that is looked up on first use, which leaves a trace whatever becomes of the error.

#include "pg/postgres.hpp"

namespace live_views::eval {

/// Until the next call below, those words mean nothing useful. May raise.
void watch_clock_words();
/// Returns whether one was met. Does nothing unless they are watched.
bool stop_watching_clock_words();
/// Raises a data error if one has been met.
void reject_clock_words();

}  // namespace live_views::eval
