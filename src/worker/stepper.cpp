#include "worker/stepper.hpp"

#include "eval/memory_limit.hpp"
#include "shared/options.hpp"

namespace live_views::worker {
namespace {

constexpr TimestampTz kIdleTick = milliseconds(shared::kIdleTickMilliseconds);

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
  note_progress();
  eval::apply_memory_limits();
  read_counters();
  const TimestampTz previous_clock = std::exchange(clock_, std::max(clock_, GetCurrentTimestamp()));
  pg::call([&] {
    SetCurrentStatementStartTimestamp();
    StartTransactionCommand();
    pg::set_transaction_clock(clock_);
  });
  tables_.forget_ended_writers();
  const SnapshotData* active = pg::call([] {
    PushActiveSnapshot(GetTransactionSnapshot());
    return GetActiveSnapshot();
  });
  // Functions take snapshots of their own, and the commit frees this one.
  const OwnedSnapshot snapshot(*active);
  const TransactionId xmin = active->xmin;

  catch_up_with_commits();
  tables_.take_changes(snapshot.get());
  Step step{.database = database_,
            .number = database_.step + 1,
            .clock = clock_,
            .previous_clock = previous_clock,
            .wanted = wanted,
            .input_xmin = std::exchange(previous_xmin_, xmin),
            .needed_xmin = xmin};
  step.step_again_by(decoded_at_ + kIdleTick);
  views_.advance(step);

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
  return pending_catalog_changes().any() ? clock_ : step.next_due;
}

void Stepper::read_counters() {
  counts_.clear();
  tables_.counters().for_each([&](std::size_t counter) {
    counts_.push_back({counter, database_.counters[counter].finished});
  });
  newest_prepared_ = database_.newest_prepared;
}

bool Stepper::has_new_commits() const {
  return std::ranges::any_of(counts_, [&](const Count& count) {
    return database_.counters[count.counter].finished != count.finished;
  });
}

/// A commit that the snapshot sees has raised its counters and written its record before that.
void Stepper::catch_up_with_commits() {
  if (database_.is_quiet(tables_.counters()) && clock_ < decoded_at_ + kIdleTick) return;
  const shared::WriteCounter& unflushed = database_.counters[shared::CounterSet::kUnflushed];
  if (unflushed.begun != unflushed.covered) pg::call([] { XLogFlush(pg::end_of_wal()); });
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
    for (const auto [counter, finished] : counts_) database_.counters[counter].covered = finished;
    if (newest_prepared_ < oldest_running) database_.covered_prepared = newest_prepared_;
    database_.step = step.number;
    database_.step_clock = step.clock;
    database_.step_next_xid = next;
    database_.step_snapshot.store(snapshot, own);
    LWLockRelease(shared::lock());
    database_.needed_xmin = step.needed_xmin;
    ConditionVariableBroadcast(&database_.stepped);
  });
}

}  // namespace live_views::worker
