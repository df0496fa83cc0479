#pragma once

// Rows of tables and of queries, as the engine's rows. These throw, and never raise.

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "catalog/inputs.hpp"
#include "engine/row_map.hpp"
#include "eval/datum.hpp"
#include "pg/memory.hpp"

namespace live_views::eval {

/// For some text columns, the number of leading characters that are used. The rest may be dropped.
using Prefixes = std::vector<std::optional<int32>>;

/// Packs some columns of a tuple.
class TuplePacker {
 public:
  /// `columns` may include tableoid, which is then `relation`. `prefixes` is empty or as long.
  TuplePacker(TupleDesc descriptor, const std::vector<AttrNumber>& columns, Oid relation,
              const Prefixes& prefixes = {});
  /// All columns.
  explicit TuplePacker(TupleDesc descriptor);

  /// These may raise, and leave garbage in the current memory context.
  engine::Row pack(TupleTableSlot* tuple, engine::RowBuilder& builder) const;
  /// Uses the slot only for a tuple that has NULLs or lacks columns.
  engine::Row pack(HeapTuple tuple, TupleTableSlot* slot, engine::RowBuilder& builder) const;

 private:
  struct Column {
    int index;
    Storage storage;
    std::optional<int32> prefix;
  };

  struct Attribute {
    int length;
    std::size_t alignment;
  };

  /// For a tuple without NULLs.
  void find_offsets(const char* data) const;
  template <class Writer>
  static void add(Writer& writer, const Column& column, Datum datum, bool is_null);

  std::vector<Column> columns_;
  int last_column_ = 0;
  /// Empty if tuples cannot be read without a slot.
  std::vector<Attribute> attributes_;
  /// Where each attribute is in the last tuple. The first few are at the same place in all.
  mutable std::vector<std::size_t> offsets_;
  std::size_t fixed_attributes_ = 0;
  std::size_t fixed_bytes_ = 0;
  Oid relation_;
};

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

  /// The row version at a place, visible or not. It must not have been removed. Each of the two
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

/// Visits the result of a view's query, by PostgreSQL's executor. The caller has become its owner.
void query_rows(const catalog::Inputs& inputs, int cursor_options,
                const std::function<void(engine::Row)>& visit);

}  // namespace live_views::eval
