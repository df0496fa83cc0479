#include "worker/input/feed.hpp"

#include <set>

#include "catalog/live_view.hpp"
#include "eval/environment.hpp"
#include "pg/maintenance.hpp"
#include "shared/options.hpp"
#include "worker/step/locks.hpp"

namespace live_views::worker {
namespace {

/// A batch should stay in the processor's cache on its way through the operators.
constexpr std::size_t kBatchBytes = std::size_t{120} * 1024;
constexpr BlockNumber kChunkBlocks = 256;

}  // namespace

Feed::Feed(scan::TableSource& source, std::shared_ptr<Table> table, const Step& step)
    : source_(source),
      table_(std::move(table)),
      columns_(source.columns()),
      created_at_(step.number),
      blocks_(pg::call([&] { return pg::count_blocks(table_->oid); })) {
  for (AttrNumber& column : columns_) {
    column =
        pg::call([&] { return scan::matching_column(source.relation(), column, table_->oid); });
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
  bool is_locked = false;
  const auto error = with_short_locks([&] {
    const Oid oid = table_->oid;
    lock_for_reading(oid);
    is_locked = true;
    lost_ = lost_ || pg::call([&] { return catalog::current_file(oid); }) != table_->file ||
            !has_its_columns();
    if (lost_) return;
    eval::HeapReader reader(oid, &columns_, source_.prefixes());
    read(reader);
    reader.close();
  });
  if (error && is_locked) source_.fail(std::make_exception_ptr(*error));
  return !error && !lost_;
}

/// Operators may work on a few rows for long, so the table is locked only while a batch is read.
void Feed::apply_changes(Step& step, engine::Scheduler* scheduler) {
  if (std::exchange(applied_at_, step.number) == step.number) return;
  rows_in_ = 0;
  lost_ = lost_ || table_->lost;
  if (lost_ || begin_ >= end_ || (backlog_.empty() && table_->changes.empty())) return;
  if (backlog_.empty()) {
    backlog_xmin_ = step.input_xmin;
    backlog_since_ = step.clock;
  }
  backlog_.insert(backlog_.end(), table_->changes.begin(), table_->changes.end());
  std::span rest(backlog_);
  while (scheduler != nullptr && !rest.empty() &&
         read_table([&](eval::HeapReader& reader) { read_batch(rest, reader); })) {
    if (!source_.pending().empty()) scheduler->notify(source_);
    pass_on_full_batch(*scheduler);
  }
  if (rest.empty()) {
    backlog_ = RowRuns();
    return;
  }
  backlog_.erase(backlog_.begin(), backlog_.end() - std::ssize(rest));
  step.hold_back_vacuum(backlog_xmin_);
  step.step_again_soon();
  lost_ = lost_ || backlog_.size() > kMaxRuns ||
          step.clock - backlog_since_ > milliseconds(shared::options.timeout);
}

/// Shortens `runs` by what it has read. Changes that the source would not notice fill no batch, so
/// there is a limit of time too.
void Feed::read_batch(std::span<capture::RowRun>& runs, eval::HeapReader& reader) {
  using Cursor = eval::HeapReader::Cursor;
  const Time deadline = GetCurrentTimestamp() + milliseconds(50);
  for (int count = 1; !runs.empty(); runs = runs.subspan(1), ++count) {
    if (count % 8 == 0 && GetCurrentTimestamp() > deadline) return;
    capture::RowRun& run = runs.front();
    const bool removes = holds(run.old_block);
    const bool adds = holds(run.new_block);
    if (!removes && !adds) continue;
    note_progress();
    for (; run.count > 0; --run.count, ++run.old_offset, ++run.new_offset) {
      if (has_full_batch()) return;
      engine::Row old_row;
      engine::Row new_row;
      if (removes) old_row = reader.fetch(Cursor::old_rows, run.old_block, run.old_offset);
      if (adds) new_row = reader.fetch(Cursor::new_rows, run.new_block, run.new_offset);
      if (removes && adds && old_row == new_row) continue;
      if (removes) source_.pending().append(old_row, -1);
      if (adds) source_.pending().append(new_row, 1);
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
      reader.scan(frontier, kChunkBlocks, [&](engine::Row row, ItemPointerData /*tid*/) {
        source_.pending().append(row, unloading_ ? -1 : 1);
        pass_on_full_batch(scheduler);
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

bool Feed::has_full_batch() const {
  return source_.pending().bytes() >= kBatchBytes && !source_.is_probed;
}

void Feed::pass_on_full_batch(engine::Scheduler& scheduler) {
  if (!has_full_batch()) return;
  note_progress();
  scheduler.notify(source_);
  scheduler.advance();
  eval::Environment::leave();
  source_.pending().clear();  // A source that has failed takes no rows.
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
