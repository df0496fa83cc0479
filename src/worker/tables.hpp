#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <memory>

#include "shared/state.hpp"
#include "worker/capture_link.hpp"

namespace live_views::worker {

/// One file of a heap that views read. A rewritten table is another one.
struct Table {
  Oid oid;
  pg::FileId file;
  /// Its changes are then this worker's own writes, and do not come from capture.
  bool is_live_view;

  /// What has changed since the last step.
  RowRuns changes{};
  /// In this step only: some changes were dropped.
  bool lost = false;
  /// Transactions that may have written it before it was followed. Only a snapshot that is taken
  /// after they have ended can start a load.
  std::vector<VirtualTransactionId> early_writers{};

  bool is_ready() const { return early_writers.empty(); }
  bool has_changed() const { return lost || !changes.empty(); }
};

/// The tables that some view reads, followed by capture and by the writers' counters.
class Tables {
 public:
  Tables(shared::Lane& lane, CaptureLink& capture) : lane_(lane), capture_(capture) {}

  std::shared_ptr<Table> follow(Oid oid, pg::FileId file, bool is_live_view);
  const shared::CounterSet& counters() const { return counters_; }

  /// Comes before the step's snapshot.
  void forget_ended_writers();
  void take_changes(const SnapshotData& snapshot);
  /// Where to put changes of this step. Null if no view reads that file.
  RowRuns* changes_of(pg::FileId file);
  const std::vector<Table*>& changed() const { return changed_; }
  void end_step();
  /// Stops following the tables that no view holds any longer.
  void release_unused();

 private:
  void find_early_writers(const std::shared_ptr<Table>& table);

  shared::Lane& lane_;
  CaptureLink& capture_;
  boost::unordered_flat_map<pg::FileId, std::shared_ptr<Table>> tables_;
  std::vector<Table*> changed_;
  std::vector<std::weak_ptr<Table>> not_ready_;
  shared::CounterSet counters_ = shared::CounterSet::common();
};

}  // namespace live_views::worker
