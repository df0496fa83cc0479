#include "worker/stored_rows.hpp"

#include "engine/interrupts.hpp"
#include "pg/maintenance.hpp"
#include "worker/heap_writer.hpp"
#include "worker/progress.hpp"
#include "worker/unlimited_memory.hpp"

namespace live_views::worker {
namespace {

using engine::Row;
using engine::Word;

constexpr BlockNumber kStoredChunkBlocks = 256;

/// A row that leaves or arrives, with a hash of its indexed columns.
struct KeyedWrite {
  Word key;
  Write write;
};

engine::Columns indexed_columns(Relation view) {
  const Bitmapset* indexed = pg::call([&] { return pg::columns_that_block_hot(view); });
  engine::Columns columns;
  for (int column = 0; column < RelationGetDescr(view)->natts; ++column) {
    const int member = column + 1 - FirstLowInvalidHeapAttributeNumber;
    if (bms_is_member(member, indexed)) columns.push_back(column);
  }
  return columns;
}

Word hash_columns(Row row, const engine::Columns& columns) {
  Word hash = 0;
  for (const std::size_t column : columns) hash = engine::mix_hash(hash, row[column].hash());
  return hash;
}

/// Turns a removal and an arrival with the same indexed columns into an update, which can stay on
/// its page and leave the indexes alone.
class WritePlan {
 public:
  WritePlan(std::vector<KeyedWrite>& removals, std::vector<KeyedWrite>& arrivals) {
    if (!removals.empty() && !arrivals.empty()) {
      std::ranges::sort(removals, {}, &KeyedWrite::key);
      std::ranges::sort(arrivals, {}, &KeyedWrite::key);
    }
    auto arrival = arrivals.begin();
    for (const auto& [key, removal] : removals) {
      for (; arrival != arrivals.end() && arrival->key < key; ++arrival) {
        inserts_.push_back(arrival->write);
      }
      if (arrival != arrivals.end() && arrival->key == key) {
        updates_.push_back({(arrival++)->write.row, removal.old_place});
      } else {
        deletes_.push_back(removal);
      }
    }
    for (; arrival != arrivals.end(); ++arrival) inserts_.push_back(arrival->write);
    std::ranges::sort(deletes_, {}, old_position);
    std::ranges::sort(updates_, {}, old_position);
  }

  Writes writes() { return {deletes_, updates_, inserts_}; }

 private:
  static uint64 old_position(const Write& write) {
    return uint64{ItemPointerGetBlockNumberNoCheck(&write.old_place)} << 16 |
           write.old_place.ip_posid;
  }

  std::vector<Write> deletes_;
  std::vector<Write> updates_;
  std::vector<Write> inserts_;
};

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

void StoredRows::read_chunk(engine::RowCounts& result) {
  note_progress();
  if (frontier_ == 0) locator_.reserve(result.size());
  eval::HeapReader reader(view_, nullptr);
  const bool at_end = uint64{frontier_} + kStoredChunkBlocks >= reader.blocks();
  reader.scan(frontier_, kStoredChunkBlocks, [&](Row row, ItemPointerData place) {
    locator_.add(row.hash(), place);
    result.add(row, -1);
    ++rows_;
  });
  reader.close();
  frontier_ = at_end ? InvalidBlockNumber : frontier_ + kStoredChunkBlocks;
}

void StoredRows::write(const engine::RowCounts& changes, RowRuns* log,
                       const std::function<void()>& also_written) {
  eval::HeapReader reader(view_, nullptr);
  const engine::Columns key = indexed_columns(reader.relation());
  std::vector<KeyedWrite> removals;
  std::vector<KeyedWrite> arrivals;
  const auto take_place_of = [&](Row row) {
    const auto place = locator_.take(row.hash(), [&](const ItemPointerData& candidate) {
      return row == reader.fetch(eval::HeapReader::Cursor::old_rows,
                                 ItemPointerGetBlockNumberNoCheck(&candidate), candidate.ip_posid);
    });
    if (!place) throw std::logic_error("a row that leaves a live view was not stored in it");
    return *place;
  };

  std::optional<WritePlan> plan;
  try {
    for (const auto& [row, weight] : changes) {
      const Word hash = hash_columns(row, key);
      for (engine::Weight copy = 0; copy < std::abs(weight); ++copy) {
        engine::poll_interrupts();
        if (weight < 0) {
          removals.push_back({hash, {row, take_place_of(row)}});
        } else {
          arrivals.push_back({hash, {row}});
        }
      }
    }
    reader.release_pages();
    const Writes writes = plan.emplace(removals, arrivals).writes();
    pg::call([&] { write_heap(reader.relation(), writes); });
    also_written();
    reader.close();
  } catch (...) {
    const UnlimitedMemory unlimited;
    for (const auto& [hash, write] : removals) locator_.add(write.row.hash(), write.old_place);
    throw;
  }

  const UnlimitedMemory unlimited;
  const Writes writes = plan->writes();
  for (const std::span<Write> kind : {writes.updates, writes.inserts}) {
    for (const Write& write : kind) locator_.add(write.row.hash(), write.new_place);
  }
  rows_ += std::ssize(arrivals) - std::ssize(removals);
  if (log != nullptr) log_places(writes, *log);
}

}  // namespace live_views::worker
