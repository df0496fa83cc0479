#include "worker/store/stored_rows.hpp"

#include "pg/maintenance.hpp"
#include "scan/index_need.hpp"
#include "worker/step/watchdog.hpp"
#include "worker/store/unlimited_memory.hpp"

namespace live_views::worker {
namespace {

constexpr BlockNumber kStoredChunkBlocks = 256;

engine::Columns indexed_columns(Relation view) {
  const Bitmapset* indexed = pg::call([&] { return pg::columns_that_block_hot(view); });
  engine::Columns columns;
  for (int column = 0; column < RelationGetDescr(view)->natts; ++column) {
    const int member = column + 1 - FirstLowInvalidHeapAttributeNumber;
    if (bms_is_member(member, indexed)) columns.push_back(column);
  }
  return columns;
}

void log_tids(const Writes& writes, RowRuns& log) {
  const auto if_valid = [](const ItemPointerData& tid) {
    return tid.ip_posid == InvalidOffsetNumber ? nullptr : &tid;
  };
  for (const std::span<Write> kind : {writes.deletes, writes.updates, writes.inserts}) {
    for (const Write& write : kind) {
      capture::append_run(log,
                          capture::RowRun::of(0, if_valid(write.old_tid), if_valid(write.new_tid)));
    }
  }
}

}  // namespace

BlockNumber StoredRows::scan_chunk(BlockNumber first, RowLocator* locator,
                                   const std::function<void(engine::Row)>& visit) const {
  note_progress();
  eval::HeapReader reader(view_, nullptr);
  const bool at_end = uint64{first} + kStoredChunkBlocks >= reader.blocks();
  std::vector<Write> found;
  reader.scan(first, kStoredChunkBlocks, [&](engine::Row row, ItemPointerData tid) {
    if (locator != nullptr) found.push_back({.row = {}, .hash = row.hash(), .old_tid = tid});
    visit(row);
  });
  reader.close();
  if (locator != nullptr) locator->add(found, &Write::old_tid);
  return at_end ? InvalidBlockNumber : first + kStoredChunkBlocks;
}

void StoredRows::choose_index(double rows) {
  index_.choose(rows);
  if (index_.is_chosen()) locator_.reset();
}

void StoredRows::reconsider_index() {
  if (!is_read()) return;
  choose_index(scan::estimated_rows(view_));
  if (index_.is_chosen() || locator_) return;
  frontier_ = 0;
  is_right_ = true;
}

void StoredRows::read_chunk(RowQueue& result) {
  if (frontier_ == 0) {
    const double rows =
        is_right_ ? scan::estimated_rows(view_) : static_cast<double>(result.size());
    choose_index(rows);
    if (!index_.is_chosen()) locator_.emplace().reserve(static_cast<std::size_t>(rows));
  }
  if (is_right_ && !locator_) {
    frontier_ = InvalidBlockNumber;
    return;
  }
  frontier_ = scan_chunk(frontier_, locator_ ? &*locator_ : nullptr, [&](engine::Row row) {
    if (!is_right_) subtract(row, result);
  });
  if (!is_read()) return unmatched_.net_if_many();
  for (const auto [row, weight] : unmatched_.net()) result.push(row, weight);
  unmatched_.clear();
}

/// Takes one row from each side, so that few stay unmatched if both are in about the same order.
void StoredRows::subtract(engine::Row stored, RowQueue& result) {
  if (!result.empty()) {
    const auto [row, weight] = result.pop();
    if (weight == 1 && row == stored) return;
    unmatched_.push(row, weight);
  }
  unmatched_.push(stored, -1);
}

void StoredRows::locate(std::span<Write> rows, eval::HeapReader& reader) {
  if (rows.empty() || (index_.is_chosen() && index_.find(rows))) return;
  if (!locator_) {
    RowLocator all;
    for (BlockNumber next = 0; next != InvalidBlockNumber;) {
      next = scan_chunk(next, &all, [](engine::Row /*row*/) {});
    }
    locator_ = std::move(all);
  }
  locator_->take(rows, [&](engine::Row row, ItemPointerData tid) {
    return row == reader.fetch(eval::HeapReader::Cursor::old_rows,
                               ItemPointerGetBlockNumberNoCheck(&tid), tid.ip_posid);
  });
}

void StoredRows::write(const engine::Delta& changes) {
  eval::HeapReader reader(view_, nullptr);
  writes_ = {};
  plan_.emplace(changes, indexed_columns(reader.relation()));
  locate(plan_->removals(), reader);
  reader.release_pages();
  writes_ = plan_->pair_up();
  pg::call([&] { write_heap(reader.relation(), writes_); });
  reader.close();
}

void StoredRows::keep(RowRuns* log) {
  const UnlimitedMemory unlimited;
  if (locator_) locator_->add(plan_->arrivals(), &Write::new_tid);
  if (log != nullptr) log_tids(writes_, *log);
  plan_.reset();
}

void StoredRows::take_back() {
  const UnlimitedMemory unlimited;
  if (locator_ && plan_) locator_->add(plan_->removals(), &Write::old_tid);
  plan_.reset();
}

}  // namespace live_views::worker
