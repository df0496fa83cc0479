#include "worker/stored_rows.hpp"

#include "eval/relation_rows.hpp"
#include "pg/maintenance.hpp"
#include "worker/progress.hpp"
#include "worker/unlimited_memory.hpp"
#include "worker/write_plan.hpp"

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

void log_places(const Writes& writes, RowRuns& log) {
  const auto if_valid = [](const ItemPointerData& place) {
    return place.ip_posid == InvalidOffsetNumber ? nullptr : &place;
  };
  for (const std::span<Write> kind : {writes.deletes, writes.updates, writes.inserts}) {
    for (const Write& write : kind) {
      capture::append_run(
          log, capture::RowRun::of(0, if_valid(write.old_place), if_valid(write.new_place)));
    }
  }
}

}  // namespace

void StoredRows::read_chunk(RowQueue& result) {
  note_progress();
  if (frontier_ == 0) locator_.reserve(result.size());
  eval::HeapReader reader(view_, nullptr);
  const bool at_end = uint64{frontier_} + kStoredChunkBlocks >= reader.blocks();
  std::vector<Write> found;
  reader.scan(frontier_, kStoredChunkBlocks, [&](engine::Row row, ItemPointerData place) {
    found.push_back({.row = {}, .hash = row.hash(), .old_place = place});
    subtract(row, result);
  });
  reader.close();
  locator_.add(found, &Write::old_place);
  frontier_ = at_end ? InvalidBlockNumber : frontier_ + kStoredChunkBlocks;
  if (!at_end) return;
  for (const auto& [row, weight] : unmatched_) result.push(row, weight);
  unmatched_.clear();
}

/// Takes one row from each side, so that few stay unmatched if both are in about the same order.
void StoredRows::subtract(engine::Row stored, RowQueue& result) {
  if (!result.empty()) {
    const auto [row, weight] = result.pop();
    if (weight == 1 && row == stored) return;
    unmatched_.add(row, weight);
  }
  unmatched_.add(stored, -1);
}

void StoredRows::write(const engine::Delta& changes, RowRuns* log,
                       const std::function<void()>& also_written) {
  eval::HeapReader reader(view_, nullptr);
  WritePlan plan(changes, indexed_columns(reader.relation()));
  Writes writes;
  try {
    locator_.take(plan.removals(), [&](engine::Row row, ItemPointerData place) {
      return row == reader.fetch(eval::HeapReader::Cursor::old_rows,
                                 ItemPointerGetBlockNumberNoCheck(&place), place.ip_posid);
    });
    reader.release_pages();
    writes = plan.pair_up();
    pg::call([&] { write_heap(reader.relation(), writes); });
    also_written();
    reader.close();
  } catch (...) {
    const UnlimitedMemory unlimited;
    locator_.add(plan.removals(), &Write::old_place);
    throw;
  }
  const UnlimitedMemory unlimited;
  locator_.add(plan.arrivals(), &Write::new_place);
  if (log != nullptr) log_places(writes, *log);
}

}  // namespace live_views::worker
