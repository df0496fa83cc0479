#pragma once

#include <optional>
#include <span>

#include "engine/row.hpp"
#include "pg/postgres.hpp"

namespace live_views::worker {

struct Write {
  engine::Row row;
  /// Of the whole row, and of its indexed columns.
  engine::Word hash = 0;
  engine::Word key = 0;
  /// Each is invalid where it does not apply. The new one is filled in.
  ItemPointerData old_tid{};
  ItemPointerData new_tid{};
};

/// In this order no unique index sees two rows that do not stand together at the end.
struct Writes {
  std::span<Write> deletes;
  std::span<Write> updates;
  std::span<Write> inserts;
  /// Set while a row's index entries are made, so that an error can be traced to it.
  std::optional<engine::Row> indexing{};
};

/// Changes a heap and its indexes. May raise.
void write_heap(Relation relation, Writes& writes);

}  // namespace live_views::worker
