#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <vector>

#include "capture/protocol.hpp"
#include "shared/counters.hpp"

extern "C" {
#include "replication/logical.h"
}

namespace live_views::capture {

/// Stands between the WAL reader and logical decoding. It turns heap records of watched tables into
/// runs, and queues those in the reorder buffer, which assembles transactions and spills large
/// ones. Records of other tables never get there.
class RowRecorder {
 public:
  explicit RowRecorder(LogicalDecodingContext* decoding) : decoding_(decoding) {}

  void watch(pg::FileId file, shared::LaneSet lanes) { watched_[file] |= lanes; }
  void unwatch(pg::FileId file, shared::LaneSet lanes);
  void unwatch_all(shared::LaneSet lanes);
  shared::LaneSet watchers_of(pg::FileId file) const;

  /// Handles the record that the reader has just read. May raise and throw.
  void process_record();

 private:
  void record_heap(XLogReaderState* record);
  void record_multi_insert(XLogReaderState* record, pg::FileId file, BlockNumber block);
  void add(pg::FileId file, const ItemPointerData* old_place, const ItemPointerData* new_place);
  void queue_runs();

  LogicalDecodingContext* decoding_;
  boost::unordered_flat_map<pg::FileId, shared::LaneSet> watched_;
  /// Runs of one (sub)transaction that are not queued yet.
  std::vector<RowRun> runs_;
  TransactionId runs_owner_ = InvalidTransactionId;
  XLogRecPtr previous_record_ = InvalidXLogRecPtr;
};

}  // namespace live_views::capture
