#include "worker/feed.hpp"

#include <set>

#include "catalog/live_view.hpp"
#include "eval/environment.hpp"
#include "pg/maintenance.hpp"
#include "pg/subtransaction.hpp"
#include "shared/options.hpp"
#include "worker/view_access.hpp"

namespace live_views::worker {
namespace {

/// A batch should stay in the processor's cache on its way through the operators.
constexpr std::size_t kBatchBytes = std::size_t{120} * 1024;
constexpr BlockNumber kChunkBlocks = 256;

}  // namespace

Feed::Feed(plan::TableSource& source, std::shared_ptr<Table> table, const Step& step)
    : source_(source),
      table_(std::move(table)),
      columns_(source.columns()),
      created_at_(step.number),
      blocks_(pg::call([&] { return pg::count_blocks(table_->oid); })) {
  for (AttrNumber& column : columns_) {
    column =
        pg::call([&] { return plan::matching_column(source.relation(), column, table_->oid); });
  }
}

/// Nothing keeps a partition from being altered once it is detached.
bool Feed::has_its_columns() const {
  return !unloading_ || std::ranges::all_of(columns_, [&](AttrNumber column) {
    return OidIsValid(pg::call([&] { return get_atttype(table_->oid, column); }));
  });
}

/// The lock comes after the step's snapshot. That is safe because the file is still the one that
/// was known before the snapshot.
template <class Read>
bool Feed::read_table(Read read) {
  const Oid oid = table_->oid;
  if (!pg::call([&] { return try_lock_with_toast(oid, AccessShareLock); })) return false;
  lost_ = lost_ || pg::call([&] { return catalog::current_file(oid); }) != table_->file ||
          !has_its_columns();
  if (lost_) return false;
  const auto error = pg::try_in_subtransaction([&] {
    eval::HeapReader reader(oid, &columns_, source_.prefixes());
    read(reader);
    reader.close();
  });
  if (error) source_.fail(std::make_exception_ptr(*error));
  return !error;
}

void Feed::apply_changes(Step& step, engine::Scheduler* scheduler) {
  if (std::exchange(applied_at_, step.number) == step.number) return;
  rows_in_ = 0;
  lost_ = lost_ || table_->lost;
  if (lost_ || begin_ >= end_ || (backlog_.empty() && table_->changes.empty())) return;
  const bool applied = scheduler != nullptr && read_table([&](eval::HeapReader& reader) {
                         apply(backlog_, reader, *scheduler);
                         apply(table_->changes, reader, *scheduler);
                       });
  if (applied) {
    if (!source_.pending().empty()) scheduler->notify(source_);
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
    const bool removes = holds(run.old_block);
    const bool adds = holds(run.new_block);
    if (!removes && !adds) continue;
    note_progress();
    for (uint32 index = 0; index < run.count; ++index) {
      engine::Row old_row;
      engine::Row new_row;
      if (removes) old_row = reader.fetch(Cursor::old_rows, run.old_block, run.old_offset + index);
      if (adds) new_row = reader.fetch(Cursor::new_rows, run.new_block, run.new_offset + index);
      if (removes && adds && old_row == new_row) continue;
      if (removes) source_.pending().append(old_row, -1);
      add(new_row, adds ? 1 : 0, scheduler);
      ++rows_in_;
    }
  }
}

bool Feed::scan_chunk(const Step& step, engine::Scheduler& scheduler) {
  if (is_behind() || is_new(step) || !table_->is_ready()) return false;
  note_progress();
  const bool scanned = read_table([&](eval::HeapReader& reader) {
    BlockNumber& frontier = unloading_ ? begin_ : end_;
    blocks_ = reader.blocks();
    const bool skips = skips_load_ && !unloading_;
    const bool at_end = skips || uint64{frontier} + kChunkBlocks >= blocks_;
    if (!skips) {
      reader.scan(frontier, kChunkBlocks, [&](engine::Row row, ItemPointerData /*place*/) {
        add(row, unloading_ ? -1 : 1, scheduler);
      });
    }
    frontier = at_end ? InvalidBlockNumber : frontier + kChunkBlocks;
    source_.loaded_blocks = end_;
  });
  if (scanned) scheduler.notify(source_);
  return scanned;
}

int64 Feed::count_removals() const {
  int64 rows = 0;
  for (const capture::RowRun& run : table_->changes) {
    if (run.old_block != InvalidBlockNumber) rows += run.count;
  }
  return rows;
}

double Feed::sample_noticed_share() {
  using Cursor = eval::HeapReader::Cursor;
  constexpr std::size_t kSamples = 64;
  const RowRuns& runs = table_->changes;
  double sampled = 0;
  double noticed = 0;
  read_table([&](eval::HeapReader& reader) {
    for (std::size_t index = 0; index < runs.size(); index += 1 + runs.size() / kSamples) {
      const capture::RowRun& run = runs[index];
      if (run.old_block == InvalidBlockNumber) continue;
      sampled += run.count;
      if (run.new_block == InvalidBlockNumber ||
          reader.fetch(Cursor::old_rows, run.old_block, run.old_offset) !=
              reader.fetch(Cursor::new_rows, run.new_block, run.new_offset)) {
        noticed += run.count;
      }
    }
  });
  return noticed / std::max(sampled, 1.0);
}

void Feed::add(engine::Row row, engine::Weight weight, engine::Scheduler& scheduler) {
  source_.pending().append(row, weight);
  if (source_.pending().bytes() < kBatchBytes || source_.is_probed) return;
  note_progress();
  scheduler.notify(source_);
  scheduler.advance();
  eval::Environment::leave();
}

void FedSource::follow(const std::vector<std::shared_ptr<Table>>& heaps, const Step& step) {
  std::set<const Table*> missing;
  for (const auto& heap : heaps) missing.insert(heap.get());
  for (Feed& feed : feeds) {
    if (!feed.is_unloading() && missing.erase(&feed.table()) == 0) feed.begin_unloading();
  }
  feeds.remove_if([](const Feed& feed) { return feed.is_unloaded(); });
  for (const auto& heap : heaps) {
    if (missing.contains(heap.get())) feeds.emplace_back(*source, heap, step);
  }
}

uint64 FedSource::blocks() const {
  uint64 total = 0;
  for (const Feed& feed : feeds) total += feed.blocks();
  return total;
}

}  // namespace live_views::worker
