#include "worker/stall_watch.hpp"

#include <atomic>
#include <utility>

#include "pg/postgres.hpp"

extern "C" {
#include "utils/timeout.h"
}

namespace live_views::worker {
namespace {

// Ticks are counted, and not the time, so that a process that was not running is not to blame.
constexpr int kTickMilliseconds = 250;
constexpr int kTicksWithoutRows = 4;
constexpr int kTicksWithoutProgress = 40;

TimeoutId ticker;
bool watching = false;
std::atomic<bool> cancelled = false;
std::atomic<int> ticks_without_rows = 0;
std::atomic<int> ticks_without_progress = 0;

/// Runs in a signal handler.
void tick() {
  if (++ticks_without_rows <= kTicksWithoutRows &&
      ++ticks_without_progress <= kTicksWithoutProgress) {
    return;
  }
  ticks_without_rows = ticks_without_progress = 0;
  cancelled = true;
  QueryCancelPending = true;
  InterruptPending = true;
}

void set_watching(bool on) {
  if (std::exchange(watching, on) == on) return;
  if (on) {
    enable_timeout_every(ticker,
                         TimestampTzPlusMilliseconds(GetCurrentTimestamp(), kTickMilliseconds),
                         kTickMilliseconds);
  } else {
    disable_timeout(ticker, false);
  }
  StallWatch::note_progress();
}

}  // namespace

StallWatch::StallWatch(bool on) : was_on_(watching) { set_watching(on); }

StallWatch::~StallWatch() { set_watching(was_on_); }

void StallWatch::install() { ticker = RegisterTimeout(USER_TIMEOUT, tick); }

void StallWatch::reset() { cancelled = false; }

void StallWatch::note_progress() {
  ticks_without_progress.store(0, std::memory_order_relaxed);
  note_rows();
  // The slow work has ended by itself, and what follows is not to blame.
  if (cancelled) QueryCancelPending = false;
}

void StallWatch::note_rows() { ticks_without_rows.store(0, std::memory_order_relaxed); }

bool StallWatch::has_cancelled() { return cancelled; }

}  // namespace live_views::worker
