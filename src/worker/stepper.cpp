#include "worker/stepper.hpp"

#include "eval/memory_limit.hpp"
#include "shared/options.hpp"

namespace live_views::worker {
namespace {

constexpr TimestampTz kIdleTick = milliseconds(shared::kIdleTickMilliseconds);
constexpr TimestampTz kShortestPatience = milliseconds(10);
constexpr TimestampTz kLongestPatience = milliseconds(500);

/// The transaction and its committed children, in order. Empty if it has written nothing.
std::vector<TransactionId> own_transactions() {
  std::vector<TransactionId> own;
  if (!TransactionIdIsValid(GetTopTransactionIdIfAny())) return own;
  own.push_back(GetTopTransactionIdIfAny());
  TransactionId* children = nullptr;
  const int count = xactGetCommittedChildren(&children);
  own.insert(own.end(), children, children + count);
  return own;
}

}  // namespace

TimestampTz Stepper::step(bool wanted) {
  note_step();
  read_counters();
  const TimestampTz previous_clock = clock_;
  // Functions take snapshots of their own, and the commit frees this one.
  const OwnedSnapshot snapshot(begin());
  const TransactionId xmin = snapshot.get().xmin;

  eval::apply_memory_limits();
  catch_up_with_commits();
  tables_.take_changes(snapshot.get());
  Step step{.lane = lane_,
            .number = lane_.step + 1,
            .clock = clock_,
            .previous_clock = previous_clock,
            .wanted = wanted,
            .input_xmin = std::exchange(previous_xmin_, xmin),
            .needed_xmin = xmin};
  step.step_again_by(decoded_at_ + kIdleTick);
  views_.advance(step);
  tables_.search_for_early_rows(step);

  const std::vector<TransactionId> own = own_transactions();
  // Without the slot, what was read as an old row may have been another in its place.
  if (!database_.has_slot) stop_with_capture();
  pg::call([] {
    PopActiveSnapshot();
    CommitTransactionCommand();
  });
  publish(step, snapshot.get(), own);
  publisher_.after_commit();
  views_.clean_up(step);
  lane_.busy_since = 0;
  last_duration_ = GetCurrentTimestamp() - clock_;
  return pending_catalog_changes().any() ? clock_ : step.next_due;
}

/// Starts the transaction, and settles the step's clock and snapshot.
const SnapshotData& Stepper::begin() {
  lane_.busy_since = clock_ = std::max(clock_, GetCurrentTimestamp());
  pg::call([] {
    SetCurrentStatementStartTimestamp();
    StartTransactionCommand();
  });
  look_at_running_transactions();
  return *pg::call([&] {
    PushActiveSnapshot(GetTransactionSnapshot());
    // The lane with the longest steps is the one that can afford to wait for the others.
    const TimestampTz patience = std::min(2 * last_duration_, kLongestPatience) + kShortestPatience;
    joint_.join(GetActiveSnapshot(), clock_, patience);
    lane_.busy_since = clock_;
    pg::set_transaction_clock(clock_);
    return GetActiveSnapshot();
  });
}

void Stepper::look_at_running_transactions() {
  const bool is_first_step = previous_xmin_ == InvalidTransactionId;
  if (tables_.stop_waiting_for_writers() || is_first_step) uncounted_.add_running();
  expects_uncounted_ = uncounted_.any();
  uncounted_.forget_ended();
}

void Stepper::read_counters() {
  counted_ = tables_.counters();
  counted_.for_each(
      [&](std::size_t counter) { lane_.covering[counter] = database_.counters[counter].finished; });
  newest_prepared_ = database_.newest_prepared;
}

bool Stepper::has_new_commits() const {
  bool any = false;
  counted_.for_each([&](std::size_t counter) {
    any = any || database_.counters[counter].finished != lane_.covering[counter];
  });
  return any;
}

/// A commit that the snapshot sees has raised its counters and written its record before that.
void Stepper::catch_up_with_commits() {
  const bool is_quiet = !expects_uncounted_ && lane_.is_quiet(tables_.counters());
  if (is_quiet && clock_ < decoded_at_ + kIdleTick) return;
  constexpr std::size_t kUnflushed = shared::CounterSet::kUnflushed;
  if (expects_uncounted_ || database_.counters[kUnflushed].begun != lane_.covered[kUnflushed]) {
    pg::call([] { XLogFlush(pg::end_of_wal()); });
  }
  capture_.decode_up_to(GetFlushRecPtr(nullptr));
  decoded_at_ = clock_;
}

void Stepper::publish(const Step& step, const SnapshotData& snapshot,
                      std::span<const TransactionId> own) {
  pg::call([&] {
    const FullTransactionId next = ReadNextFullTransactionId();
    const uint64 oldest_running =
        U64FromFullTransactionId(next) - (XidFromFullTransactionId(next) - snapshot.xmin);
    LWLockAcquire(shared::lock(), LW_EXCLUSIVE);
    views_.publish();
    counted_.for_each([&](std::size_t index) { lane_.covered[index] = lane_.covering[index]; });
    if (newest_prepared_ < oldest_running) lane_.covered_prepared = newest_prepared_;
    lane_.has_uncounted_commits = uncounted_.any();
    lane_.step = step.number;
    lane_.step_next_xid = next;
    shared::StepRecord& record = lane_.last_step;
    record.lanes = lane_.bit();
    record.clock = step.clock;
    record.ddl_commits = lane_.covered[shared::CounterSet::kCatalog];
    record.snapshot.store(snapshot);
    record.snapshot.add(own);
    joint_.finish(own, record.ddl_commits);
    LWLockRelease(shared::lock());
    lane_.needed_xmin = step.needed_xmin;
    ConditionVariableBroadcast(&database_.stepped);
  });
}

}  // namespace live_views::worker
