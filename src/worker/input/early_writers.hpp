#pragma once

#include <map>

#include "worker/input/capture_link.hpp"

namespace live_views::worker {

/// The transactions that were writing a table when capture began to watch it. Capture has missed
/// their first changes, and a load does not see those before they commit.
///
/// Most end within a moment. Otherwise the table's recently changed pages are searched for their
/// rows, which are kept as capture keeps its own. A load can start once either has happened.
class EarlyWriters {
 public:
  /// Capture has been told to watch the table.
  void find(Oid table);
  /// Comes before the step's snapshot. Returns true if it stops waiting for some that still run.
  bool stop_waiting();
  bool are_awaited() const { return !awaited_.empty(); }
  /// Goes through some more pages, under the active snapshot. Returns false if the table is locked.
  bool search(Oid table, pg::FileId file);
  bool is_searched() const { return next_block_ >= end_block_; }

  bool has_rows() const { return !writers_.empty(); }
  /// Removes the rows of the writers that a snapshot sees, and returns those that were committed.
  /// Capture may have some of them too.
  capture::Backlog take_ended(const SnapshotData& snapshot);

 private:
  void search_page(Relation table, BlockNumber block, BufferAccessStrategy ring);
  void note(TransactionId writer, capture::RowRun row);

  std::vector<VirtualTransactionId> awaited_;
  BlockNumber next_block_ = 0;
  BlockNumber end_block_ = InvalidBlockNumber;
  /// By top-level xid. Each run names the subtransaction that wrote it.
  std::map<TransactionId, capture::Backlog> writers_;
};

/// Makes each row arrive at most once, and leave at most once.
void remove_duplicates(RowRuns& runs);

}  // namespace live_views::worker
