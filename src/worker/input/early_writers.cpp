#include "worker/input/early_writers.hpp"

#include "catalog/live_view.hpp"
#include "worker/step/locks.hpp"
#include "worker/step/watchdog.hpp"

extern "C" {
#include "access/subtrans.h"
#include "access/visibilitymap.h"
}

namespace live_views::worker {
namespace {

using capture::RowRun;

constexpr int kPagesInSearch = 1024;

/// Appends the union of one side of the runs, as runs that have only that side.
void unite(const RowRuns& runs, BlockNumber RowRun::*block, OffsetNumber RowRun::*offset,
           RowRuns& united) {
  RowRuns sides;
  for (const RowRun& run : runs) {
    if (run.*block == InvalidBlockNumber) continue;
    RowRun& side = sides.emplace_back(RowRun::of(run.file, nullptr, nullptr));
    side.*block = run.*block;
    side.*offset = run.*offset;
    side.count = run.count;
  }
  std::ranges::sort(sides, {},
                    [&](const RowRun& run) { return std::pair(run.*block, run.*offset); });
  for (const RowRun& side : sides) {
    RowRun* last = united.empty() ? nullptr : &united.back();
    if (last == nullptr || last->*block != side.*block ||
        last->*offset + last->count < side.*offset) {
      united.push_back(side);
    } else {
      last->count = std::max(last->count, side.*offset + side.count - last->*offset);
    }
  }
}

}  // namespace

void EarlyWriters::find(Oid table) {
  LOCKTAG tag;
  SET_LOCKTAG_RELATION(tag, MyDatabaseId, table);
  int count = 0;
  VirtualTransactionId* holders =
      pg::call([&] { return GetLockConflicts(&tag, ShareLock, &count); });
  awaited_.assign(holders, holders + count);
  pfree(holders);
  next_block_ = 0;
  end_block_ = InvalidBlockNumber;
}

bool EarlyWriters::stop_waiting() {
  std::erase_if(awaited_, [](VirtualTransactionId writer) {
    return pg::call([&] { return VirtualXactLock(writer, false); });
  });
  if (awaited_.empty() || !is_searched()) return false;
  awaited_.clear();
  return true;
}

bool EarlyWriters::search(Oid table, pg::FileId file) {
  const auto search_some = [&] {
    // The views of a table that has been rewritten follow its new file.
    if (catalog::current_file(table) != file) {
      end_block_ = 0;
      return;
    }
    Relation heap = table_open(table, NoLock);
    end_block_ = std::min(end_block_, RelationGetNumberOfBlocks(heap));
    BufferAccessStrategy ring = GetAccessStrategy(BAS_BULKREAD);
    Buffer map = InvalidBuffer;
    for (int pages = 0; pages < kPagesInSearch && !is_searched(); ++next_block_) {
      CHECK_FOR_INTERRUPTS();
      if (VM_ALL_VISIBLE(heap, next_block_, &map)) continue;
      search_page(heap, next_block_, ring);
      ++pages;
    }
    if (BufferIsValid(map)) ReleaseBuffer(map);
    FreeAccessStrategy(ring);
    table_close(heap, NoLock);
  };
  note_progress();
  return !with_short_locks([&] {
    lock_at_once(table, AccessShareLock);
    pg::call(search_some);
  });
}

void EarlyWriters::search_page(Relation table, BlockNumber block, BufferAccessStrategy ring) {
  const Buffer buffer = ReadBufferExtended(table, MAIN_FORKNUM, block, RBM_NORMAL, ring);
  LockBuffer(buffer, BUFFER_LOCK_SHARE);
  Page page = BufferGetPage(buffer);
  const pg::FileId file = pg::file_of(table);
  for (const bool arrivals : {true, false}) {
    const auto last = static_cast<OffsetNumber>(PageGetMaxOffsetNumber(page));
    for (OffsetNumber offset = FirstOffsetNumber; offset <= last; ++offset) {
      ItemId item = PageGetItemId(page, offset);
      if (!ItemIdIsNormal(item)) continue;
      auto* row = reinterpret_cast<HeapTupleHeader>(PageGetItem(page, item));
      ItemPointerData tid;
      ItemPointerSet(&tid, block, offset);
      if (arrivals) {
        // Capture will see whether ON CONFLICT confirms such a row.
        if (HeapTupleHeaderIsSpeculative(row)) continue;
        note(HeapTupleHeaderGetXmin(row), RowRun::of(file, nullptr, &tid));
      } else if ((row->t_infomask & HEAP_XMAX_INVALID) == 0 &&
                 !HEAP_XMAX_IS_LOCKED_ONLY(row->t_infomask)) {
        note(HeapTupleHeaderGetUpdateXid(row), RowRun::of(file, &tid, nullptr));
      }
    }
  }
  UnlockReleaseBuffer(buffer);
}

void EarlyWriters::note(TransactionId writer, RowRun row) {
  if (!TransactionIdIsNormal(writer) || !XidInMVCCSnapshot(writer, GetActiveSnapshot())) return;
  row.transaction = writer;
  capture::Backlog& rows = writers_[SubTransGetTopmostTransaction(writer)];
  if (rows.has_overflowed(row.file)) return;
  const bool is_same_writer = !rows.runs.empty() && rows.runs.back().transaction == writer;
  if (!is_same_writer || !rows.runs.back().absorb(row)) rows.add({&row, 1});
}

capture::Backlog EarlyWriters::take_ended(const SnapshotData& snapshot) {
  capture::Backlog ended;
  std::erase_if(writers_, [&](const auto& writer) {
    const auto& [top, rows] = writer;
    if (!shared::sees(snapshot, top)) return false;
    const auto has_committed = [](TransactionId xid) {
      return pg::call([&] { return TransactionIdDidCommit(xid); });
    };
    if (!has_committed(top)) return true;
    std::ranges::copy(rows.overflows, std::back_inserter(ended.overflows));
    std::ranges::copy_if(rows.runs, std::back_inserter(ended.runs), has_committed,
                         &RowRun::transaction);
    return true;
  });
  return ended;
}

/// Arrivals come first, so that no row is taken back before it has come.
void remove_duplicates(RowRuns& runs) {
  RowRuns united;
  unite(runs, &RowRun::new_block, &RowRun::new_offset, united);
  unite(runs, &RowRun::old_block, &RowRun::old_offset, united);
  runs = std::move(united);
}

}  // namespace live_views::worker
