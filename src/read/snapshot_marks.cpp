#include "read/snapshot_marks.hpp"

#include "shared/step_snapshot.hpp"

namespace live_views::read {
namespace {

/// Null unless all statements of the transaction share one.
Snapshot transaction_snapshot() {
  return IsolationUsesXactSnapshot() && FirstSnapshotSet ? GetTransactionSnapshot() : nullptr;
}

/// A parallel worker's copy has no mark, only whatever was in that memory.
bool takes_marks(Snapshot snapshot) {
  return !IsParallelWorker() && snapshot != nullptr && snapshot->snapshot_type == SNAPSHOT_MVCC &&
         snapshot->copied;
}

constexpr int kMarkBits = 8;

void set_mark(Snapshot snapshot, Mark mark, shared::LaneSet lanes = 0) {
  snapshot->speculativeToken = lanes << kMarkBits | static_cast<uint32>(mark);
}

}  // namespace

Mark mark_of(Snapshot snapshot) {
  return takes_marks(snapshot) ? static_cast<Mark>(snapshot->speculativeToken) : Mark::used;
}

shared::LaneSet lanes_of(Snapshot snapshot) {
  return takes_marks(snapshot) ? snapshot->speculativeToken >> kMarkBits : 0;
}

bool is_movable(Snapshot snapshot) {
  // A replication connection may have taken on the snapshot at which its slot starts.
  if (mark_of(snapshot) != Mark::unused || IsolationIsSerializable() || IsInParallelMode() ||
      MyBackendType == B_WAL_SENDER) {
    return false;
  }
  return transaction_snapshot() == nullptr || mark_of(transaction_snapshot()) == Mark::unused;
}

void mark_used(Snapshot snapshot, Mark mark, shared::LaneSet lanes) {
  if (mark_of(snapshot) != Mark::unused) return;
  set_mark(snapshot, mark, lanes);
  Snapshot whole = transaction_snapshot();
  if (mark_of(whole) != Mark::unused) return;
  const bool has_moved = whole->xmax != snapshot->xmax || whole->xcnt != snapshot->xcnt ||
                         whole->subxcnt != snapshot->subxcnt;
  if (has_moved || mark != Mark::used) shared::advance_snapshot(whole, *snapshot);
  set_mark(whole, mark, lanes);
}

void mark_transaction_snapshot_used() {
  Snapshot whole = transaction_snapshot();
  if (mark_of(whole) == Mark::unused) set_mark(whole, Mark::used);
}

void move_to_present(Snapshot snapshot) {
  shared::advance_snapshot(snapshot, *GetLatestSnapshot());
}

}  // namespace live_views::read
