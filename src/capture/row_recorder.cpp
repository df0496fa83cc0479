#include "capture/row_recorder.hpp"

extern "C" {
#include "access/heapam_xlog.h"
#include "replication/decode.h"
#include "replication/reorderbuffer.h"
#include "replication/snapbuild.h"
}

namespace live_views::capture {
namespace {

constexpr std::size_t kRunsInMessage = 256;

template <class T>
const T& payload(XLogReaderState* record) {
  return *reinterpret_cast<const T*>(XLogRecGetData(record));
}

ItemPointerData place(BlockNumber block, OffsetNumber offset) {
  ItemPointerData pointer;
  ItemPointerSet(&pointer, block, offset);
  return pointer;
}

uint8 heap_operation(XLogReaderState* record) { return XLogRecGetInfo(record) & XLOG_HEAP_OPMASK; }

/// The records from which decoding learns of transactions and of changes to catalogs.
bool concerns_decoding(XLogReaderState* record) {
  const RmgrId manager = XLogRecGetRmid(record);
  if (manager == RM_HEAP_ID) return heap_operation(record) == XLOG_HEAP_INPLACE;
  if (manager == RM_HEAP2_ID) return heap_operation(record) == XLOG_HEAP2_NEW_CID;
  return manager == RM_XLOG_ID || manager == RM_XACT_ID || manager == RM_STANDBY_ID;
}

}  // namespace

void RowRecorder::unwatch(pg::FileId file, shared::LaneSet lanes) {
  if ((watched_[file] &= ~lanes) == 0) watched_.erase(file);
}

void RowRecorder::unwatch_all(shared::LaneSet lanes) {
  for (auto& entry : watched_) entry.second &= ~lanes;
  erase_if(watched_, [](const auto& entry) { return entry.second == 0; });
}

shared::LaneSet RowRecorder::watchers_of(pg::FileId file) const {
  const auto found = watched_.find(file);
  return found == watched_.end() ? 0 : found->second;
}

void RowRecorder::process_record() {
  XLogReaderState* record = decoding_->reader;
  if (concerns_decoding(record)) {
    queue_runs();
    LogicalDecodingProcessRecord(decoding_, record);
  } else {
    if (const TransactionId parent = XLogRecGetTopXid(record); TransactionIdIsValid(parent)) {
      ReorderBufferAssignChild(decoding_->reorder, parent, XLogRecGetXid(record),
                               record->ReadRecPtr);
    }
    const RmgrId manager = XLogRecGetRmid(record);
    if (manager == RM_HEAP_ID || manager == RM_HEAP2_ID) record_heap(record);
  }
  previous_record_ = record->ReadRecPtr;
}

void RowRecorder::record_heap(XLogReaderState* record) {
  pg::FileId file = 0;
  BlockNumber block = 0;
  if (!pg::record_block(record, 0, &file, &block) || !watched_.contains(file)) return;
  if (XLogRecGetRmid(record) == RM_HEAP2_ID) {
    if (heap_operation(record) == XLOG_HEAP2_MULTI_INSERT) record_multi_insert(record, file, block);
    return;
  }
  // INSERT ... ON CONFLICT inserts a row on trial, and then confirms it or takes it back.
  switch (heap_operation(record)) {
    case XLOG_HEAP_INSERT: {
      const auto& insert = payload<xl_heap_insert>(record);
      const ItemPointerData added = place(block, insert.offnum);
      if ((insert.flags & XLH_INSERT_IS_SPECULATIVE) == 0) add(file, nullptr, &added);
      break;
    }
    case XLOG_HEAP_CONFIRM: {
      const ItemPointerData added = place(block, payload<xl_heap_confirm>(record).offnum);
      add(file, nullptr, &added);
      break;
    }
    case XLOG_HEAP_DELETE: {
      const auto& deletion = payload<xl_heap_delete>(record);
      const ItemPointerData removed = place(block, deletion.offnum);
      if ((deletion.flags & XLH_DELETE_IS_SUPER) == 0) add(file, &removed, nullptr);
      break;
    }
    case XLOG_HEAP_UPDATE:
    case XLOG_HEAP_HOT_UPDATE: {
      const auto& update = payload<xl_heap_update>(record);
      const ItemPointerData added = place(block, update.new_offnum);
      pg::record_block(record, 1, &file, &block);  // Present if the old row is on another page.
      const ItemPointerData removed = place(block, update.old_offnum);
      add(file, &removed, &added);
      break;
    }
    default: break;
  }
}

void RowRecorder::record_multi_insert(XLogReaderState* record, pg::FileId file, BlockNumber block) {
  const auto& insert = payload<xl_heap_multi_insert>(record);
  const bool new_page = (XLogRecGetInfo(record) & XLOG_HEAP_INIT_PAGE) != 0;
  for (int index = 0; index < insert.ntuples; ++index) {
    const ItemPointerData added =
        place(block, new_page ? FirstOffsetNumber + index : insert.offsets[index]);
    add(file, nullptr, &added);
  }
}

void RowRecorder::add(pg::FileId file, const ItemPointerData* old_place,
                      const ItemPointerData* new_place) {
  XLogReaderState* record = decoding_->reader;
  const TransactionId owner = XLogRecGetXid(record);
  if (owner != runs_owner_ || runs_.size() >= kRunsInMessage) queue_runs();
  if (runs_.empty()) {
    if (!SnapBuildProcessChange(decoding_->snapshot_builder, owner, record->ReadRecPtr)) return;
    runs_owner_ = owner;
  }
  append_run(runs_, RowRun::of(file, old_place, new_place));
  previous_record_ = record->ReadRecPtr;
}

void RowRecorder::queue_runs() {
  if (runs_.empty()) return;
  ReorderBufferQueueMessage(decoding_->reorder, runs_owner_, nullptr, previous_record_, true, "",
                            runs_.size() * sizeof(RowRun),
                            reinterpret_cast<const char*>(runs_.data()));
  runs_.clear();
}

}  // namespace live_views::capture
