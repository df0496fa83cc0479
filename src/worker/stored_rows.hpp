#pragma once

#include "engine/row_map.hpp"
#include "worker/capture_link.hpp"
#include "worker/result.hpp"
#include "worker/row_locator.hpp"

namespace live_views::worker {

/// The rows in a view's heap, which only this worker changes. The caller has locked the view, and
/// aborts its subtransaction after an error.
class StoredRows {
 public:
  explicit StoredRows(Oid view) : view_(view) {}

  /// Finds the rows of some more blocks, and subtracts them from `result`. Once all are read,
  /// `result` is what has to be written. An error leaves both void.
  void read_chunk(RowQueue& result);
  bool is_read() const { return frontier_ == InvalidBlockNumber; }

  /// Adds netted `changes` to the heap, and their places to `log` if there is one. Then calls
  /// `also_written`. If anything throws, nothing here has changed.
  void write(const engine::Delta& changes, RowRuns* log, const std::function<void()>& also_written);

  int64 state_bytes() const { return locator_.bytes(); }

 private:
  void subtract(engine::Row stored, RowQueue& result);

  Oid view_;
  RowLocator locator_;
  BlockNumber frontier_ = 0;
  /// Rows that have been read from one side and not yet from the other.
  engine::RowCounts unmatched_;
};

}  // namespace live_views::worker
