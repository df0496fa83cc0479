#pragma once

#include <array>

#include "eval/relation_rows.hpp"

namespace live_views::eval {

/// Reads the rows of a heap, which the caller has locked, within one transaction.
class HeapReader {
 public:
  HeapReader(Oid relation, const std::vector<AttrNumber>* columns, const Prefixes& prefixes = {});
  HeapReader(const HeapReader&) = delete;
  HeapReader& operator=(const HeapReader&) = delete;
  /// Without this, as after an error, only the abort of the (sub)transaction frees the relation.
  void close();
  /// A page that is pinned cannot be pruned.
  void release_pages();

  Relation relation() const { return relation_; }
  BlockNumber blocks() const;

  /// Visits the rows in a range of blocks that the active snapshot sees.
  void scan(BlockNumber first, BlockNumber count,
            const std::function<void(engine::Row, ItemPointerData)>& visit);

  /// The row version at a TID, visible or not. It must not have been removed. Each of the two
  /// cursors keeps its page pinned, and its row valid until it is used again.
  enum class Cursor : uint8 { old_rows, new_rows };
  engine::Row fetch(Cursor cursor, BlockNumber block, OffsetNumber offset);

 private:
  struct Position {
    Buffer buffer = InvalidBuffer;
    BlockNumber block = InvalidBlockNumber;
    engine::RowBuilder builder;
  };

  engine::Row pack(HeapTuple tuple, engine::RowBuilder& builder);

  Relation relation_;
  TupleTableSlot* slot_;
  TuplePacker packer_;
  pg::OwnedMemory row_memory_;
  std::array<Position, 2> cursors_;
};

}  // namespace live_views::eval
