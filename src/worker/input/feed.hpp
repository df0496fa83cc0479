#pragma once

#include <list>

#include "engine/scheduler.hpp"
#include "eval/heap_reader.hpp"
#include "scan/sources.hpp"
#include "worker/input/tables.hpp"
#include "worker/step/step.hpp"

namespace live_views::worker {

/// Brings one heap's rows to a source. It leaves the last batch pending, with the scheduler told.
///
/// The source has the rows of a range of blocks, and changes are applied to that range. A load
/// widens it over many steps, each under its own snapshot. For a partition that has been detached,
/// the same scan takes the rows back and narrows it to nothing.
class Feed {
 public:
  /// The caller has locked the table, after the step's snapshot.
  Feed(scan::TableSource& source, std::shared_ptr<Table> table, const Step& step);

  /// Passes on this step's changes, once however often it is called. If the table is locked, or
  /// there is no scheduler, they are kept for a later step.
  void apply_changes(Step& step, engine::Scheduler* scheduler);
  /// Loads or unloads some more blocks. Returns false if that has to wait.
  bool scan_chunk(const Step& step, engine::Scheduler& scheduler);
  /// Rows that this step deletes or updates, and the share of those that the source would notice.
  int64 count_removals() const;
  double sample_noticed_share();
  void begin_unloading() { unloading_ = true; }
  /// For when no row that is there at the start needs to pass through the source.
  void skip_load() { skips_load_ = true; }
  bool skips_load() const { return skips_load_; }
  /// The same at once, as of this step's snapshot.
  void assume_loaded() { source_.loaded_blocks = end_ = InvalidBlockNumber; }

  const Table& table() const { return *table_; }
  /// The snapshot of the step that made it is older than its lock, and so cannot load it.
  bool is_new(const Step& step) const { return step.number == created_at_; }
  bool is_unloading() const { return unloading_; }
  bool is_loaded() const { return !unloading_ && end_ == InvalidBlockNumber; }
  bool is_unloaded() const { return unloading_ && begin_ >= end_; }
  bool is_behind() const { return !backlog_.empty(); }
  /// Rows are missing for good, through no fault of the view's.
  bool is_lost() const { return lost_; }
  BlockNumber blocks() const { return blocks_; }
  BlockNumber scanned_blocks() const { return std::min(unloading_ ? begin_ : end_, blocks_); }
  /// Changed rows that were passed on in that step.
  int64 rows_in(const Step& step) const { return step.number == applied_at_ ? rows_in_ : 0; }

 private:
  bool holds(BlockNumber block) const { return block >= begin_ && block < end_; }
  bool has_its_columns() const;
  template <class Read>
  bool read_table(Read read);
  void read_batch(std::span<capture::RowRun>& runs, eval::HeapReader& reader);
  bool has_full_batch() const;
  void pass_on_full_batch(engine::Scheduler& scheduler);

  scan::TableSource& source_;
  std::shared_ptr<Table> table_;
  std::vector<AttrNumber> columns_;
  uint64 created_at_;
  BlockNumber blocks_;
  BlockNumber begin_ = 0;
  BlockNumber end_ = 0;
  bool unloading_ = false;
  bool skips_load_ = false;
  uint64 applied_at_ = 0;
  int64 rows_in_ = 0;
  bool lost_ = false;

  RowRuns backlog_;
  TransactionId backlog_xmin_ = InvalidTransactionId;
  TimestampTz backlog_since_ = 0;
};

/// A source, which several views may share, with a feed for its table or for each partition.
struct FedSource {
  std::shared_ptr<scan::TableSource> source;
  std::list<Feed> feeds{};
  /// Its load is held back, in the hope that it will not be needed.
  bool is_deferred = false;

  /// Starts to load the heaps that it lacks, and to unload those that are not listed.
  void follow(const std::vector<std::shared_ptr<Table>>& heaps, const Step& step);
  uint64 blocks() const;
};

}  // namespace live_views::worker
