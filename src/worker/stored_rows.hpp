#pragma once

#include "engine/row_map.hpp"
#include "eval/relation_rows.hpp"
#include "worker/capture_link.hpp"
#include "worker/row_locator.hpp"

namespace live_views::worker {

/// The rows in a view's heap, which only this worker changes. The caller has locked the view, and
/// aborts its subtransaction after an error.
class StoredRows {
 public:
  explicit StoredRows(Oid view) : view_(view) {}

  /// Finds the rows of some more blocks, and subtracts them from `result`. Once all are read,
  /// `result` is what has to be written. An error leaves both void.
  void read_chunk(engine::RowCounts& result);
  bool is_read() const { return frontier_ == InvalidBlockNumber; }

  /// Adds `changes` to the heap, and their places to `log` if there is one. Then calls
  /// `also_written`. If anything throws, nothing here has changed.
  void write(const engine::RowCounts& changes, RowRuns* log,
             const std::function<void()>& also_written);

  /// An estimate, from the number of rows.
  int64 state_bytes() const { return rows_ * 24; }

 private:
  Oid view_;
  RowLocator locator_;
  BlockNumber frontier_ = 0;
  int64 rows_ = 0;
};

}  // namespace live_views::worker
