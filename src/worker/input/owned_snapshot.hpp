#pragma once

#include <vector>

#include "pg/postgres.hpp"

namespace live_views::worker {

/// A copy of a snapshot that outlives its transaction, and holds nothing back.
class OwnedSnapshot {
 public:
  OwnedSnapshot() = default;
  explicit OwnedSnapshot(const SnapshotData& snapshot) { assign(snapshot); }
  OwnedSnapshot(const OwnedSnapshot&) = delete;
  OwnedSnapshot& operator=(const OwnedSnapshot&) = delete;

  void assign(const SnapshotData& snapshot) {
    running_.assign(snapshot.xip, snapshot.xip + snapshot.xcnt);
    children_.assign(snapshot.subxip,
                     snapshot.subxip + (snapshot.suboverflowed ? 0 : snapshot.subxcnt));
    snapshot_ = snapshot;
    snapshot_.xip = running_.data();
    snapshot_.subxip = children_.data();
  }

  const SnapshotData& get() const { return snapshot_; }

 private:
  SnapshotData snapshot_{};
  std::vector<TransactionId> running_;
  std::vector<TransactionId> children_;
};

}  // namespace live_views::worker
