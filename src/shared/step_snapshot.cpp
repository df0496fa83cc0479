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
std::size_t max_own() { return 2 * static_cast<std::size_t>(options.max_views) + 8; }

bool contains(std::span<const TransactionId> list, TransactionId transaction) {
  return std::ranges::find(list, transaction) != list.end();
}

TransactionId* copy_list(const TransactionId* list, std::size_t count, std::size_t spare = 0) {
  auto* copy = static_cast<TransactionId*>(
      MemoryContextAlloc(TopTransactionContext, (count + spare) * sizeof(TransactionId)));
  std::copy_n(list, count, copy);
  return copy;
}

void advance_with_room(Snapshot snapshot, const SnapshotData& later, std::size_t spare) {
  TransactionId* running = copy_list(later.xip, later.xcnt, spare);
  const int children = later.suboverflowed ? 0 : later.subxcnt;
  snapshot->subxip = children == 0 ? nullptr : copy_list(later.subxip, children);
  snapshot->subxcnt = children;
  snapshot->suboverflowed = later.suboverflowed;
  snapshot->xip = running;
  snapshot->xcnt = later.xcnt;
  snapshot->xmax = later.xmax;
}

}  // namespace

bool sees(const SnapshotData& snapshot, TransactionId transaction) {
  if (NormalTransactionIdPrecedes(transaction, snapshot.xmin)) return true;
  return NormalTransactionIdPrecedes(transaction, snapshot.xmax) &&
         !contains({snapshot.xip, snapshot.xcnt}, transaction);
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

void StepSnapshot::store(const SnapshotData& snapshot, std::span<const TransactionId> own) {
  if (own.size() > max_own()) {
    clear();
    return;
  }
  snapshot_.xmin = snapshot.xmin;
  snapshot_.xmax = snapshot.xmax;
  snapshot_.xcnt = snapshot.xcnt;
  std::copy_n(snapshot.xip, snapshot.xcnt, snapshot_.xip);
  snapshot_.suboverflowed = snapshot.suboverflowed || snapshot.subxcnt > kMaxSubtransactions;
  snapshot_.subxcnt = snapshot_.suboverflowed ? 0 : snapshot.subxcnt;
  std::copy_n(snapshot.subxip, snapshot_.subxcnt, snapshot_.subxip);
  std::ranges::copy(own, own_);
  own_count_ = own.size();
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

void StepSnapshot::copy_into(Snapshot reader) const {
  const std::span<const TransactionId> own(own_, own_count_);
  advance_with_room(reader, snapshot_, own.empty() ? 0 : own.back() - snapshot_.xmax);
  for (const TransactionId transaction : own) {
    while (reader->xmax != transaction) {
      reader->xip[reader->xcnt++] = reader->xmax;
      TransactionIdAdvance(reader->xmax);
    }
    TransactionIdAdvance(reader->xmax);
  }
}

}  // namespace live_views::shared
