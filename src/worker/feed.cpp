#include "worker/feed.hpp"

#include "catalog/live_view.hpp"
#include "eval/environment.hpp"
#include "pg/subtransaction.hpp"
#include "shared/options.hpp"

namespace live_views::worker {
namespace {

/// A batch should stay in the processor's cache on its way through the operators.
constexpr std::size_t kBatchBytes = std::size_t{128} * 1024;
constexpr BlockNumber kChunkBlocks = 256;

}  // namespace

/// The lock comes after the step's snapshot. That is safe because the file is still the one that
/// was known before the snapshot.
template <class Read>
bool Feed::read_table(engine::Scheduler& scheduler, Read read) {
  const Oid oid = table_->oid;
  if (!pg::call([&] { return ConditionalLockRelationOid(oid, AccessShareLock); })) return false;
  lost_ = lost_ || pg::call([&] { return catalog::current_file(oid); }) != table_->file;
  if (lost_) return false;
  const auto error = pg::try_in_subtransaction([&] {
    eval::HeapReader reader(oid, &source_->columns());
    read(reader);
    reader.close();
  });
  if (error) {
    source_->fail(std::make_exception_ptr(*error));
  } else {
    flush(scheduler);
  }
  return !error;
}

void Feed::apply_changes(Step& step, engine::Scheduler& scheduler) {
  if (std::exchange(applied_at_, step.number) == step.number) return;
  rows_in_ = 0;
  lost_ = lost_ || table_->lost;
  if (lost_ || frontier_ == 0 || (backlog_.empty() && table_->changes.empty())) return;
  const bool applied = read_table(scheduler, [&](eval::HeapReader& reader) {
    apply(backlog_, reader, scheduler);
    apply(table_->changes, reader, scheduler);
  });
  if (applied) {
    backlog_ = RowRuns();
  } else {
    keep_for_later(step);
  }
}

void Feed::keep_for_later(Step& step) {
  if (backlog_.empty()) {
    backlog_xmin_ = step.input_xmin;
    backlog_since_ = step.clock;
  }
  backlog_.insert(backlog_.end(), table_->changes.begin(), table_->changes.end());
  step.hold_back_vacuum(backlog_xmin_);
  step.step_again_soon();
  lost_ = lost_ || backlog_.size() > kMaxRuns ||
          step.clock - backlog_since_ > milliseconds(shared::options.timeout);
}

void Feed::apply(const RowRuns& runs, eval::HeapReader& reader, engine::Scheduler& scheduler) {
  using Cursor = eval::HeapReader::Cursor;
  for (const capture::RowRun& run : runs) {
    const bool removes = run.old_block < frontier_;
    const bool adds = run.new_block < frontier_;
    if (!removes && !adds) continue;
    for (uint32 index = 0; index < run.count; ++index) {
      engine::Row old_row;
      engine::Row new_row;
      if (removes) old_row = reader.fetch(Cursor::old_rows, run.old_block, run.old_offset + index);
      if (adds) new_row = reader.fetch(Cursor::new_rows, run.new_block, run.new_offset + index);
      if (removes && adds && old_row == new_row) continue;
      if (removes) source_->pending().append(old_row, -1);
      add(new_row, adds ? 1 : 0, scheduler);
      ++rows_in_;
    }
    note_progress();
  }
}

bool Feed::load_chunk(engine::Scheduler& scheduler) {
  return !is_behind() && read_table(scheduler, [&](eval::HeapReader& reader) {
    blocks_ = reader.blocks();
    reader.scan(frontier_, kChunkBlocks,
                [&](engine::Row row, ItemPointerData /*place*/) { add(row, 1, scheduler); });
    const bool at_end = uint64{frontier_} + kChunkBlocks >= blocks_;
    frontier_ = at_end ? InvalidBlockNumber : frontier_ + kChunkBlocks;
  });
}

void Feed::add(engine::Row row, engine::Weight weight, engine::Scheduler& scheduler) {
  source_->pending().append(row, weight);
  if (source_->pending().bytes() >= kBatchBytes) flush(scheduler);
}

void Feed::flush(engine::Scheduler& scheduler) {
  if (source_->pending().empty()) return;
  note_progress();
  scheduler.notify(*source_);
  scheduler.advance();
  eval::Environment::leave();
}

}  // namespace live_views::worker
