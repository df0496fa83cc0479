#include "worker/step/watchdog.hpp"

#include <optional>

#include "pg/maintenance.hpp"
#include "shared/options.hpp"

extern "C" {
#include "utils/timeout.h"
}

namespace live_views::worker {
namespace {

using shared::CounterSet;
using shared::own_lane;

// Ticks are counted, and not the time, so that a process that was not running is not to blame.
// These are in milliseconds.
constexpr int kTick = 100;
constexpr int kLongestWithoutRows = 1000;
constexpr int kLongestWithoutBatch = 10'000;
constexpr int kLongestWithLockWaiter = 400;
/// While other views have work, a turn may take this long, and what loading it again would.
constexpr int kLongestTurn = 1000;
constexpr int kBlocksLoadedInMillisecond = 100;

TimeoutId ticker;
bool is_ticking = false;
std::atomic<int> since_step = 0;
std::atomic<int> since_progress = 0;
std::atomic<int> since_rows = 0;
std::atomic<int> since_lock_waiter = 0;
std::atomic<Cause> last_cancel = Cause::timeout;
std::atomic<const CounterSet*> counters_of_several = nullptr;

/// The counters are null between turns.
std::atomic<const CounterSet*> counters_of_turn = nullptr;
std::atomic<int64> left_of_turn = 0;
std::atomic<bool> may_be_silent = false;
std::atomic<bool> may_throw = false;
std::atomic<bool> must_throw = false;

/// Input that the view has in common with others was there when the step began, and may be just as
/// much work for them.
bool others_have_work(const CounterSet& own, const CounterSet& several) {
  for (std::size_t index = 0; index < CounterSet::kCounters; ++index) {
    const shared::WriteCounter& counter = own_lane->database->counters[index];
    if (index == CounterSet::kUnflushed || (counter.watchers & own_lane->bit()) == 0) continue;
    const bool is_own = own.has(index) || index == CounterSet::kCatalog;
    if (is_own ? several.has(index) && counter.finished != own_lane->covering[index]
               : counter.finished != own_lane->covered[index]) {
      return true;
    }
  }
  return false;
}

bool stalls_others() {
  const CounterSet* several = counters_of_several;
  const CounterSet* own = counters_of_turn;
  if (several == nullptr) return false;
  if (!may_be_silent && (since_rows > kLongestWithoutRows || since_progress > kLongestWithoutBatch))
    return true;
  return own != nullptr && left_of_turn < 0 && others_have_work(*own, *several);
}

std::optional<Cause> reason_to_cancel() {
  if (since_progress > shared::options.timeout) return Cause::timeout;
  if (stalls_others()) return Cause::stall;
  if (counters_of_turn != nullptr && since_lock_waiter >= kLongestWithLockWaiter)
    return Cause::gave_way;
  return std::nullopt;
}

/// Runs in a signal handler, which cannot look at the lock table. So the launcher does that.
void tick() {
  if ((since_step += kTick) > kTick && own_lane->busy_since != 0) shared::wake_launcher();
  since_progress += kTick;
  since_rows += kTick;
  left_of_turn -= kTick;
  since_lock_waiter = own_lane->blocks_lock ? since_lock_waiter + kTick : 0;
  // Views work in subtransactions. An error anywhere else would end the process.
  const bool can_raise = IsSubTransaction();
  const std::optional<Cause> reason = can_raise || may_throw ? reason_to_cancel() : std::nullopt;
  if (!reason) return;
  since_rows = since_progress = 0;
  left_of_turn = kLongestTurn;  // What runs next is not to blame.
  last_cancel = *reason;
  must_throw = !can_raise;
  if (!can_raise) return;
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

void note_step() {
  own_lane->blocks_lock = false;
  since_step = 0;
  last_cancel = Cause::timeout;
  note_progress();
}

void note_progress() {
  if (is_ticking && since_progress == 0 && QueryCancelPending == 0) return;
  since_rows = since_progress = 0;
  // Progress is no excuse for the other reasons.
  if (last_cancel == Cause::timeout || counters_of_turn == nullptr) QueryCancelPending = false;
  const TimestampTz now = own_lane->heartbeat = GetCurrentTimestamp();
  if (is_ticking) return;
  enable_timeout_every(ticker, now + milliseconds(kTick), kTick);
  is_ticking = true;
}

void note_rows() {
  since_rows.store(0, std::memory_order_relaxed);
  if (must_throw && must_throw.exchange(false)) throw pg::Error(ERRCODE_QUERY_CANCELED, "canceled");
}

void note_waiting() {
  disable_timeout(ticker, false);
  is_ticking = false;
}

Cause cause_of_cancel() { return last_cancel; }

bool must_give_way() { return own_lane->blocks_lock && pg::blocks_relation_lock(); }

void watch_for_stalls(const CounterSet* shared_counters) {
  note_progress();
  counters_of_several = shared_counters;
}

Turn::Turn(const CounterSet& counters, uint64 blocks) {
  note_progress();
  left_of_turn = static_cast<int64>(kLongestTurn + blocks / kBlocksLoadedInMillisecond);
  since_lock_waiter = 0;
  counters_of_turn = &counters;
}

Turn::~Turn() {
  counters_of_turn = nullptr;
  note_progress();
  may_be_silent = may_throw = false;
  must_throw = false;
}

void Turn::allow_silence() { may_be_silent = true; }

void Turn::allow_exceptions() { may_throw = true; }

}  // namespace live_views::worker
