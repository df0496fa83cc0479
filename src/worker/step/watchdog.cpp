#include "worker/step/watchdog.hpp"

#include "shared/options.hpp"

extern "C" {
#include "utils/timeout.h"
}

namespace live_views::worker {
namespace {

// Ticks are counted, and not the time, so that a process that was not running is not to blame.
constexpr int kTickMilliseconds = 100;
constexpr int kStallWithoutRows = 1000;
constexpr int kStallWithRows = 10'000;

TimeoutId ticker;
bool is_ticking = false;
std::atomic<bool> watches_stalls = false;
std::atomic<bool> has_stalled = false;
std::atomic<int> since_rows = 0;
std::atomic<int> since_progress = 0;

/// Runs in a signal handler.
void tick() {
  const bool rows_stall = (since_rows += kTickMilliseconds) > kStallWithoutRows;
  const int waited = since_progress += kTickMilliseconds;
  const bool stalls = watches_stalls && (rows_stall || waited > kStallWithRows);
  // Views work in subtransactions. An error anywhere else would end the process.
  if ((!stalls && waited <= shared::options.timeout) || !IsSubTransaction()) return;
  since_rows = since_progress = 0;
  if (stalls) has_stalled = true;
  QueryCancelPending = true;
  InterruptPending = true;
}

/// A cancel that the slow work has not met by its end must not strike what follows.
void forget_cancel(SubXactEvent event, SubTransactionId, SubTransactionId, void*) {
  const bool ends = event == SUBXACT_EVENT_COMMIT_SUB || event == SUBXACT_EVENT_ABORT_SUB;
  if (ends && GetCurrentTransactionNestLevel() == 2) QueryCancelPending = false;
}

}  // namespace

void install_watchdog() {
  ticker = RegisterTimeout(USER_TIMEOUT, tick);
  RegisterSubXactCallback(forget_cancel, nullptr);
}

void note_progress() {
  if (is_ticking && since_progress == 0 && QueryCancelPending == 0) return;
  since_rows = since_progress = 0;
  QueryCancelPending = false;
  const TimestampTz now = shared::own_lane->heartbeat = GetCurrentTimestamp();
  if (is_ticking) return;
  enable_timeout_every(ticker, now + milliseconds(kTickMilliseconds), kTickMilliseconds);
  is_ticking = true;
}

void note_rows() { since_rows.store(0, std::memory_order_relaxed); }

void note_waiting() {
  disable_timeout(ticker, false);
  is_ticking = false;
}

StallWatch::StallWatch(bool on) : was_on_(watches_stalls.exchange(on)) { note_progress(); }

StallWatch::~StallWatch() {
  note_progress();
  watches_stalls = was_on_;
}

bool StallWatch::has_cancelled() { return has_stalled; }

void StallWatch::forget() { has_stalled = false; }

}  // namespace live_views::worker
