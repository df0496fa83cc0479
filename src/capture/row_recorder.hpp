#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <vector>

#include "capture/protocol.hpp"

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

  void watch(pg::FileId file) { watched_.insert(file); }
  void unwatch(pg::FileId file) { watched_.erase(file); }

  /// Handles the record that the reader has just read. May raise and throw.
  void process_record();

 private:
  void record_heap(XLogReaderState* record);
  void record_multi_insert(XLogReaderState* record, pg::FileId file, BlockNumber block);
  void add(pg::FileId file, const ItemPointerData* old_place, const ItemPointerData* new_place);
  void queue_runs();

  LogicalDecodingContext* decoding_;
  boost::unordered_flat_set<pg::FileId> watched_;
  /// Runs of one (sub)transaction that are not queued yet.
  std::vector<RowRun> runs_;
  TransactionId runs_owner_ = InvalidTransactionId;
  XLogRecPtr previous_record_ = InvalidXLogRecPtr;
};

}  // namespace live_views::capture
