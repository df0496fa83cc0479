#pragma once

#include "engine/scheduler.hpp"
#include "eval/relation_rows.hpp"
#include "plan/compile.hpp"
#include "worker/step.hpp"
#include "worker/tables.hpp"

namespace live_views::worker {

/// Brings a table's rows to a source, which several views may share.
///
/// The load goes through the table's blocks over many steps, each under its own snapshot. Changes
/// are applied to the blocks before the load's frontier, and the rest are found when it gets there.
class Feed {
 public:
  Feed(std::shared_ptr<plan::TableSource> source, std::shared_ptr<Table> table, BlockNumber blocks)
      : source_(std::move(source)), table_(std::move(table)), blocks_(blocks) {}

  /// Passes on this step's changes, once however often it is called. If the table is locked they
  /// are kept for a later step.
  void apply_changes(Step& step, engine::Scheduler& scheduler);
  /// Loads some more blocks. Returns false if the table is locked.
  bool load_chunk(engine::Scheduler& scheduler);

  const plan::TableSource& source() const { return *source_; }
  const Table& table() const { return *table_; }
  bool is_loaded() const { return frontier_ == InvalidBlockNumber; }
  bool is_behind() const { return !backlog_.empty(); }
  /// Rows are missing for good, through no fault of the view's.
  bool is_lost() const { return lost_; }
  BlockNumber blocks() const { return blocks_; }
  BlockNumber loaded_blocks() const { return std::min(frontier_, blocks_); }
  /// Changed rows that were passed on in that step.
  int64 rows_in(const Step& step) const { return step.number == applied_at_ ? rows_in_ : 0; }

 private:
  template <class Read>
  bool read_table(engine::Scheduler& scheduler, Read read);
  void apply(const RowRuns& runs, eval::HeapReader& reader, engine::Scheduler& scheduler);
  void keep_for_later(Step& step);
  void add(engine::Row row, engine::Weight weight, engine::Scheduler& scheduler);
  void flush(engine::Scheduler& scheduler);

  std::shared_ptr<plan::TableSource> source_;
  std::shared_ptr<Table> table_;
  BlockNumber blocks_;
  BlockNumber frontier_ = 0;
  uint64 applied_at_ = 0;
  int64 rows_in_ = 0;
  bool lost_ = false;

  RowRuns backlog_;
  TransactionId backlog_xmin_ = InvalidTransactionId;
  TimestampTz backlog_since_ = 0;
};

}  // namespace live_views::worker
