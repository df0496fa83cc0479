#pragma once

#include <span>

#include "pg/postgres.hpp"

namespace live_views::shared {

/// Whether a top-level transaction had ended when the snapshot was taken.
bool sees(const SnapshotData& snapshot, TransactionId transaction);

/// Makes a copied snapshot see what `later` sees. Its own command and its xmin stay, so that the
/// server's accounting of it holds. May raise.
void advance_snapshot(Snapshot snapshot, const SnapshotData& later);

/// The last step's snapshot plus that step's own transaction, in shared memory. Under it, every
/// view that is live equals its query.
class StepSnapshot {
 public:
  static std::size_t storage_size();
  void initialize(void* storage);

  /// `own` is the step's transaction and its committed children, in order.
  void store(const SnapshotData& snapshot, std::span<const TransactionId> own);
  void clear() { snapshot_.xmax = InvalidTransactionId; }

  /// Whether this sees every transaction that `reader` sees.
  bool covers(const SnapshotData& reader) const;
  /// False if too many transactions began during the step for a snapshot to list.
  bool can_be_copied() const;
  /// May raise.
  void copy_into(Snapshot reader) const;

 private:
  std::size_t later_xids() const;

  /// Its xmax is the step's. Transactions from there on are running, but for `own_`.
  SnapshotData snapshot_;
  TransactionId* own_;
  std::size_t own_count_;
};

}  // namespace live_views::shared
