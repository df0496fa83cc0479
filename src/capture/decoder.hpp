#pragma once

#include "capture/open_transactions.hpp"
#include "shared/counters.hpp"

namespace live_views::capture {

/// Turns the WAL's records into the changes that committed transactions made to watched files. It
/// reads no catalog, and so needs no historic snapshot and can start at any record.
class Decoder {
 public:
  void watch(pg::FileId file, shared::LaneSet lanes) { watched_[file] |= lanes; }
  void unwatch(pg::FileId file, shared::LaneSet lanes);
  void unwatch_all(shared::LaneSet lanes);
  shared::LaneSet watchers_of(pg::FileId file) const;

  /// If the record is a commit, returns that transaction's changes, which are valid until the next
  /// call. Otherwise null. May raise and throw.
  const Backlog* decode(XLogReaderState* record);

 private:
  const Backlog* decode_ending(XLogReaderState* record);
  void decode_heap(XLogReaderState* record);

  boost::unordered_flat_map<pg::FileId, shared::LaneSet> watched_;
  OpenTransactions open_;
  Backlog committed_;
};

}  // namespace live_views::capture
