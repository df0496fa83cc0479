#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <memory>
#include <set>

#include "shared/state.hpp"
#include "worker/input/early_writers.hpp"
#include "worker/step/step.hpp"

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
  EarlyWriters early_writers{};

  /// The step's snapshot can start a load: all changes that it does not see will come.
  bool is_ready() const { return !early_writers.are_awaited(); }
  bool has_changed() const { return lost || !changes.empty(); }
};

/// The tables that some view reads, followed by capture and by the writers' counters.
class Tables {
 public:
  Tables(shared::Lane& lane, CaptureLink& capture) : lane_(lane), capture_(capture) {}

  std::shared_ptr<Table> follow(Oid oid, pg::FileId file, bool is_live_view);
  const shared::CounterSet& counters() const { return counters_; }

  /// Comes before the step's snapshot. Returns true if a table is now ready despite early writers.
  bool stop_waiting_for_writers();
  void take_changes(const SnapshotData& snapshot);
  /// Goes on with the searches for early writers' rows, for as long as the step has time.
  void search_for_early_rows(Step& step);
  /// Where to put changes of this step. Null if no view reads that file.
  RowRuns* changes_of(pg::FileId file);
  const std::vector<Table*>& changed() const { return changed_; }
  void end_step();
  /// Stops following the tables that no view holds any longer.
  void release_unused();

 private:
  void find_early_writers(Table& table);
  void lose_changes(pg::FileId file);

  shared::Lane& lane_;
  CaptureLink& capture_;
  boost::unordered_flat_map<pg::FileId, std::shared_ptr<Table>> tables_;
  std::vector<Table*> changed_;
  /// Those that wait for early writers, or hold rows of some.
  std::set<pg::FileId> written_early_;
  shared::CounterSet counters_ = shared::CounterSet::common();
};

}  // namespace live_views::worker
