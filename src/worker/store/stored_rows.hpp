#pragma once

#include "eval/heap_reader.hpp"
#include "worker/input/capture_link.hpp"
#include "worker/store/row_locator.hpp"
#include "worker/store/row_queue.hpp"
#include "worker/store/view_index.hpp"
#include "worker/store/write_plan.hpp"

namespace live_views::worker {

/// The rows in a view's heap, which only this worker changes. The caller has locked the view, and
/// aborts its subtransaction after an error.
class StoredRows {
 public:
  explicit StoredRows(Oid view) : view_(view), index_(view) {}

  /// Finds the rows of some more blocks, and subtracts them from `result`. Once all are read,
  /// `result` is what has to be written. An error leaves both void.
  void read_chunk(RowQueue& result);
  /// Before that. The stored rows are the result so far, and so are not subtracted from what
  /// follows.
  void assume_right() { is_right_ = true; }
  bool is_read() const { return frontier_ == InvalidBlockNumber; }

  /// Adds netted `changes` to the heap. Once the subtransaction has ended, one of the next two
  /// follows, and the changes must live until then.
  void write(const engine::Delta& changes);
  /// Adds the rows' addresses to `log`, if there is one.
  void keep(RowRuns* log);
  void take_back();
  /// The row that was being indexed when `write` threw.
  std::optional<engine::Row> refused_row() const { return plan_ ? writes_.indexing : std::nullopt; }

  /// For when the view's indexes or statistics may have changed. If its index has gone, the rows
  /// have to be read again.
  void reconsider_index();

  int64 state_bytes() const { return locator_ ? locator_->bytes() : 0; }
  /// How rows are found, for people.
  const std::string& note() const { return index_.note(); }

 private:
  /// Visits some blocks and notes their rows in `locator`, if there is one. Returns the next block.
  BlockNumber scan_chunk(BlockNumber first, RowLocator* locator,
                         const std::function<void(engine::Row)>& visit) const;
  void subtract(engine::Row stored, RowQueue& result);
  void choose_index(double rows);
  void locate(std::span<Write> rows, eval::HeapReader& reader);

  Oid view_;
  ViewIndex index_;
  /// If set, it has all rows that have been read. Without an index, the first removal makes it.
  std::optional<RowLocator> locator_;
  BlockNumber frontier_ = 0;
  bool is_right_ = false;
  /// Rows that have been read from one side and not yet from the other.
  RowQueue unmatched_;
  /// Of a write that has been neither kept nor taken back.
  std::optional<WritePlan> plan_;
  Writes writes_;
};

}  // namespace live_views::worker
