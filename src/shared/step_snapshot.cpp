#include "shared/step_snapshot.hpp"

#include "shared/options.hpp"

extern "C" {
#include "access/twophase.h"
}

namespace live_views::shared {
namespace {

constexpr int kMaxSubtransactions = 1024;

std::size_t max_running() { return MaxBackends + max_prepared_xacts; }

/// Each view is written in a subtransaction, and so are the change logs.
std::size_t max_own() {
  return 2 * static_cast<std::size_t>(options.max_views) +
         8 * static_cast<std::size_t>(options.max_workers);
}

bool contains(std::span<const TransactionId> list, TransactionId transaction) {
  return std::ranges::find(list, transaction) != list.end();
}

TransactionId* copy_list(const TransactionId* list, std::size_t count, std::size_t spare = 0) {
  auto* copy = static_cast<TransactionId*>(
      MemoryContextAlloc(TopTransactionContext, (count + spare) * sizeof(TransactionId)));
  std::copy_n(list, count, copy);
  return copy;
}

/// Where a snapshot lists xids of which it is unknown whether they are top-level ones. The server
/// ignores the second list once it has overflowed, and copies both into arrays of fixed sizes.
std::size_t room_for_unknown(const SnapshotData& snapshot) {
  const int room = snapshot.suboverflowed
                       ? GetMaxSnapshotXidCount() - static_cast<int>(snapshot.xcnt)
                       : GetMaxSnapshotSubxidCount() / 2 - snapshot.subxcnt;
  return std::max(room, 0);
}

void advance_with_room(Snapshot snapshot, const SnapshotData& later, std::size_t spare) {
  // A snapshot of a standby has all running transactions in the second list, overflowed or not.
  const int children = later.suboverflowed && !later.takenDuringRecovery ? 0 : later.subxcnt;
  snapshot->takenDuringRecovery = later.takenDuringRecovery;
  snapshot->xip = copy_list(later.xip, later.xcnt, later.suboverflowed ? spare : 0);
  snapshot->subxip = copy_list(later.subxip, children, later.suboverflowed ? 0 : spare);
  snapshot->subxcnt = children;
  snapshot->suboverflowed = later.suboverflowed;
  snapshot->xcnt = later.xcnt;
  snapshot->xmax = later.xmax;
}

}  // namespace

bool sees(const SnapshotData& snapshot, TransactionId transaction) {
  if (NormalTransactionIdPrecedes(transaction, snapshot.xmin)) return true;
  return NormalTransactionIdPrecedes(transaction, snapshot.xmax) &&
         !contains({snapshot.xip, snapshot.xcnt}, transaction) &&
         (snapshot.suboverflowed ||
          !contains({snapshot.subxip, static_cast<std::size_t>(snapshot.subxcnt)}, transaction));
}

void advance_snapshot(Snapshot snapshot, const SnapshotData& later) {
  advance_with_room(snapshot, later, 0);
}

std::size_t StepSnapshot::storage_size() {
  return MAXALIGN((max_running() + kMaxSubtransactions + max_own()) * sizeof(TransactionId));
}

void StepSnapshot::initialize(void* storage) {
  snapshot_ = {};
  snapshot_.xip = static_cast<TransactionId*>(storage);
  snapshot_.subxip = snapshot_.xip + max_running();
  own_ = snapshot_.subxip + kMaxSubtransactions;
  own_count_ = 0;
}

void StepSnapshot::store(const SnapshotData& snapshot) {
  snapshot_.xmin = snapshot.xmin;
  snapshot_.xmax = snapshot.xmax;
  snapshot_.xcnt = snapshot.xcnt;
  std::copy_n(snapshot.xip, snapshot.xcnt, snapshot_.xip);
  snapshot_.suboverflowed = snapshot.suboverflowed || snapshot.subxcnt > kMaxSubtransactions;
  snapshot_.subxcnt = snapshot_.suboverflowed ? 0 : snapshot.subxcnt;
  std::copy_n(snapshot.subxip, snapshot_.subxcnt, snapshot_.subxip);
  own_count_ = 0;
}

void StepSnapshot::add(std::span<const TransactionId> own) {
  if (own_count_ + own.size() > max_own()) return clear();
  std::ranges::copy(own, own_ + own_count_);
  own_count_ += own.size();
  std::sort(own_, own_ + own_count_, TransactionIdPrecedes);
}

bool StepSnapshot::includes(TransactionId transaction) const {
  return sees(snapshot_, transaction) || contains({own_, own_count_}, transaction);
}

bool StepSnapshot::covers(const SnapshotData& reader) const {
  if (!TransactionIdIsValid(snapshot_.xmax)) return false;
  // A snapshot does not list its own transaction as running.
  const auto only_reader_sees = [&](TransactionId transaction) {
    return sees(reader, transaction) && !TransactionIdIsCurrentTransactionId(transaction);
  };
  if (std::any_of(snapshot_.xip, snapshot_.xip + snapshot_.xcnt, only_reader_sees)) return false;
  for (TransactionId later = snapshot_.xmax; NormalTransactionIdPrecedes(later, reader.xmax);) {
    if (only_reader_sees(later) && !contains({own_, own_count_}, later)) return false;
    TransactionIdAdvance(later);
  }
  return true;
}

std::size_t StepSnapshot::later_xids() const {
  return own_count_ == 0 ? 0 : own_[own_count_ - 1] - snapshot_.xmax;
}

bool StepSnapshot::can_be_copied() const { return later_xids() <= room_for_unknown(snapshot_); }

void StepSnapshot::copy_into(Snapshot reader) const {
  advance_with_room(reader, snapshot_, later_xids());
  for (const TransactionId transaction : std::span(own_, own_count_)) {
    while (reader->xmax != transaction) {
      (reader->suboverflowed ? reader->xip[reader->xcnt++] : reader->subxip[reader->subxcnt++]) =
          reader->xmax;
      TransactionIdAdvance(reader->xmax);
    }
    TransactionIdAdvance(reader->xmax);
  }
}

}  // namespace live_views::shared
