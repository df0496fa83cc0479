#include "capture/decoder.hpp"

extern "C" {
#include "access/heapam_xlog.h"
}

namespace live_views::capture {
namespace {

template <class T>
T& payload(XLogReaderState* record) {
  return *reinterpret_cast<T*>(XLogRecGetData(record));
}

ItemPointerData make_tid(BlockNumber block, OffsetNumber offset) {
  ItemPointerData pointer;
  ItemPointerSet(&pointer, block, offset);
  return pointer;
}

uint8 heap_operation(XLogReaderState* record) { return XLogRecGetInfo(record) & XLOG_HEAP_OPMASK; }

}  // namespace

void Decoder::unwatch(pg::FileId file, shared::LaneSet lanes) {
  if ((watched_[file] &= ~lanes) == 0) watched_.erase(file);
}

void Decoder::unwatch_all(shared::LaneSet lanes) {
  for (auto& entry : watched_) entry.second &= ~lanes;
  erase_if(watched_, [](const auto& entry) { return entry.second == 0; });
}

shared::LaneSet Decoder::watchers_of(pg::FileId file) const {
  const auto found = watched_.find(file);
  return found == watched_.end() ? 0 : found->second;
}

const Backlog* Decoder::decode(XLogReaderState* record) {
  const RmgrId manager = XLogRecGetRmid(record);
  if (manager == RM_XACT_ID) return decode_ending(record);
  if (manager == RM_HEAP_ID || manager == RM_HEAP2_ID) decode_heap(record);
  return nullptr;
}

const Backlog* Decoder::decode_ending(XLogReaderState* record) {
  const uint8 info = XLogRecGetInfo(record);
  const uint8 operation = info & XLOG_XACT_OPMASK;
  if (operation == XLOG_XACT_ABORT || operation == XLOG_XACT_ABORT_PREPARED) {
    xl_xact_parsed_abort ending;
    ParseAbortRecord(info, &payload<xl_xact_abort>(record), &ending);
    open_.abort(operation == XLOG_XACT_ABORT ? XLogRecGetXid(record) : ending.twophase_xid);
  }
  if (operation != XLOG_XACT_COMMIT && operation != XLOG_XACT_COMMIT_PREPARED) return nullptr;
  xl_xact_parsed_commit ending;
  ParseCommitRecord(info, &payload<xl_xact_commit>(record), &ending);
  if (ending.dbId != MyDatabaseId) return nullptr;
  const TransactionId xid =
      operation == XLOG_XACT_COMMIT ? XLogRecGetXid(record) : ending.twophase_xid;
  committed_ = open_.commit(xid);
  for (RowRun& run : committed_.runs) run.transaction = xid;
  for (int index = 0; index < ending.nmsgs; ++index) {
    committed_.invalidations.push_back({xid, ending.msgs[index]});
  }
  return &committed_;
}

void Decoder::decode_heap(XLogReaderState* record) {
  pg::FileId file = 0;
  BlockNumber block = 0;
  if (!pg::record_block(record, 0, &file, &block) || !watched_.contains(file)) return;
  const auto add = [&](const ItemPointerData* old_tid, const ItemPointerData* new_tid) {
    open_.add(XLogRecGetXid(record), RowRun::of(file, old_tid, new_tid));
  };
  if (XLogRecGetRmid(record) == RM_HEAP2_ID) {
    if (heap_operation(record) != XLOG_HEAP2_MULTI_INSERT) return;
    const auto& insert = payload<xl_heap_multi_insert>(record);
    const bool new_page = (XLogRecGetInfo(record) & XLOG_HEAP_INIT_PAGE) != 0;
    for (int index = 0; index < insert.ntuples; ++index) {
      const ItemPointerData added =
          make_tid(block, new_page ? FirstOffsetNumber + index : insert.offsets[index]);
      add(nullptr, &added);
    }
    return;
  }
  // INSERT ... ON CONFLICT inserts a row on trial, and then confirms it or takes it back.
  switch (heap_operation(record)) {
    case XLOG_HEAP_INSERT: {
      const auto& insert = payload<xl_heap_insert>(record);
      const ItemPointerData added = make_tid(block, insert.offnum);
      if ((insert.flags & XLH_INSERT_IS_SPECULATIVE) == 0) add(nullptr, &added);
      break;
    }
    case XLOG_HEAP_CONFIRM: {
      const ItemPointerData added = make_tid(block, payload<xl_heap_confirm>(record).offnum);
      add(nullptr, &added);
      break;
    }
    case XLOG_HEAP_DELETE: {
      const auto& deletion = payload<xl_heap_delete>(record);
      const ItemPointerData removed = make_tid(block, deletion.offnum);
      if ((deletion.flags & XLH_DELETE_IS_SUPER) == 0) add(&removed, nullptr);
      break;
    }
    case XLOG_HEAP_UPDATE:
    case XLOG_HEAP_HOT_UPDATE: {
      const auto& update = payload<xl_heap_update>(record);
      const ItemPointerData added = make_tid(block, update.new_offnum);
      pg::record_block(record, 1, &file, &block);  // Present if the old row is on another page.
      const ItemPointerData removed = make_tid(block, update.old_offnum);
      add(&removed, &added);
      break;
    }
    default: break;
  }
}

}  // namespace live_views::capture
