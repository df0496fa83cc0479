#pragma once

#include "subscribe/publisher.hpp"
#include "worker/input/tables.hpp"
#include "worker/store/obstacle.hpp"
#include "worker/store/stored_rows.hpp"

namespace live_views::worker {

/// One view's changes of a step, on their way to its heap and its change log.
struct ViewWrite {
  Oid view;
  std::shared_ptr<StoredRows> stored;
  /// Netted by the write, and otherwise left as they are.
  std::shared_ptr<RowQueue> changes;
  /// As `Turn` wants them.
  const shared::CounterSet* counters;
  uint64 blocks;
  bool has_failed_before = false;
  /// From the last failure, and afterwards from this one.
  std::shared_ptr<const Obstacle> obstacle{};

  /// If set beforehand, nothing is written.
  std::optional<Failure> failure{};
  Time took = 0;
  pg::FileId file{};
};

/// Writes views that do not read each other. Each is written whole or has its failure set.
///
/// They share a subtransaction, because each one that writes takes an xid, and more than 64 in a
/// transaction slow down everyone's snapshots.
void write_views(std::vector<ViewWrite*>& writes, Tables& tables, subscribe::Publisher& publisher);

}  // namespace live_views::worker
