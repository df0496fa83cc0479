#pragma once

#include <span>

#include "pg/postgres.hpp"

namespace live_views::shared {

/// Whether a top-level transaction had ended when the snapshot was taken.
bool sees(const SnapshotData& snapshot, TransactionId transaction);

/// Makes a copied snapshot see what `later` sees. Its own command and its xmin stay, so that the
/// server's accounting of it holds. May raise.
void advance_snapshot(Snapshot snapshot, const SnapshotData& later);

/// A step's snapshot plus that step's own transactions, in shared memory. Under it, every view
/// that was live in the step's lanes equals its query.
class StepSnapshot {
 public:
  static std::size_t storage_size();
  void initialize(void* storage);

  void store(const SnapshotData& snapshot);
  /// Adds one lane's transaction and its committed children.
  void add(std::span<const TransactionId> own);
  void clear() { snapshot_.xmax = InvalidTransactionId; }

  /// Without the step's own transactions.
  const SnapshotData& start() const { return snapshot_; }
  bool includes(TransactionId transaction) const;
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
