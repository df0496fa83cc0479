#pragma once

// The table live_views.change_log. Nothing here has a destructor, and all of it may raise.

#include <array>
#include <optional>

#include "catalog/own_table.hpp"
#include "engine/delta.hpp"
#include "eval/row_tally.hpp"
#include "read/standby_notices.hpp"
#include "subscribe/cursor.hpp"

namespace live_views::subscribe {

/// A row of the log: about a page of one step's changes. Retractions come first within a step.
struct LogPart {
  StreamId stream;
  Step step;
  /// A stream's first step has no changes, and names itself.
  Step previous_step;
  /// Its position in all that its stream has logged.
  int64 bytes_before;
  int64 bytes_after;
  int32 part;
  /// Who may read the view, and since when. Only `ChangeLog::last` gives a copy that lasts.
  const bytea* grantees;
  /// These two are valid only during a visit.
  Datum changes;
  ItemPointerData tid;

  bool is_empty() const;

  template <class Visit>
  void for_each_change(Visit visit) const {
    const std::span<engine::Word> words = copy_changes();
    for (std::size_t at = 0; at < words.size();) {
      const engine::Row row(&words[at + 1]);
      visit(row, engine::Weight(words[at]));
      at += 1 + row.words().size();
    }
    pfree(words.data());
  }

 private:
  std::span<engine::Word> copy_changes() const;
};

class ChangeLog {
 public:
  static constexpr const char* kTable = read::kLogTable;

  /// Sees what the active snapshot sees.
  static ChangeLog for_reading() { return {AccessShareLock, GetActiveSnapshot()}; }
  /// Sees all that is committed. The caller locks the view whose stream it changes.
  static ChangeLog for_writing() { return {RowExclusiveLock, SnapshotSelf}; }
  void close() const { table_.close(); }

  /// Nothing if the view is not logged.
  std::optional<LogPart> last(StreamId stream) const;
  std::optional<LogPart> first_after(StreamId stream, Step step) const;
  /// Walks the streams, from the last if given none. Backwards, as dead rows are at their fronts.
  std::optional<StreamId> stream_before(std::optional<StreamId> stream) const;
  /// Whether all the changes after a cursor are here, and are the role's to see.
  Loss check(const Cursor& cursor, Oid view, Oid role) const;

  /// Visits the parts of later steps in order, until `visit` returns false.
  template <class Visit>
  void for_each_after(StreamId stream, Step step, Visit visit) const {
    std::array<ScanKeyData, 2> conditions{};
    ScanKeyInit(&conditions[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(stream));
    ScanKeyInit(&conditions[1], 2, BTGreaterStrategyNumber, F_INT8GT, Int64GetDatum(step));
    table_.scan(conditions, snapshot_, ForwardScanDirection,
                [&](HeapTuple row) { return visit(unpack(row)); });
  }

  /// Makes the last step one from which all who may read the view can go on: begins the log, or
  /// adds an empty step. Returns whether there was anything to do.
  bool start(StreamId stream) const;
  /// Adds a step after the stream's last part, and returns it.
  Step append(const LogPart& last, const engine::Delta& changes) const;
  Step append(const LogPart& last, eval::RowTally& changes) const;
  void remove(const LogPart& part) const { table_.remove(part.tid); }
  void erase(StreamId stream) const;

 private:
  ChangeLog(LOCKMODE lock, Snapshot snapshot) : table_(kTable, lock), snapshot_(snapshot) {}

  Loss check_continuity(StreamId stream, Step step) const;
  LogPart unpack(HeapTuple row) const;
  template <class ForEachBatch>
  Step append_batches(const LogPart& last, ForEachBatch for_each_batch) const;
  /// Stores and empties `changes`, and makes `part` the one that follows.
  void insert(LogPart& part, StringInfo changes) const;

  catalog::OwnTable table_;
  Snapshot snapshot_;
};

}  // namespace live_views::subscribe
