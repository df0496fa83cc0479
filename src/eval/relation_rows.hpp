#pragma once

// Rows of tables and of queries, as the engine's rows. These throw, and never raise.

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

/// Visits the result of a view's query, by PostgreSQL's executor. The caller has become its owner.
void query_rows(const catalog::Inputs& inputs, int cursor_options,
                const std::function<void(engine::Row)>& visit);

}  // namespace live_views::eval
