#pragma once

// Which of a table's indexes can stand in for an operator's copy of its rows, and when that pays.

#include <optional>
#include <string>
#include <vector>

#include "engine/row.hpp"
#include "pg/postgres.hpp"

namespace live_views::scan {

/// Whether it has all rows that the transaction's snapshot sees. May raise.
bool is_usable_btree(Relation index);
/// A condition on a column of a B-tree, without its argument. May raise.
ScanKeyData btree_key(Relation index, int position, StrategyNumber strategy);
/// With SK_SEARCHNULL or SK_SEARCHNOTNULL.
ScanKeyData null_key(AttrNumber column, int search);
/// For an equality, NULL finds NULL.
ScanKeyData with_value(ScanKeyData key, engine::Value value);

/// How rows of a table are looked up. Its methods throw, unless they say that they raise.
struct IndexNeed {
  struct Part {
    AttrNumber column;
    /// The equality or the order that the index must share. Invalid where only identical values
    /// are wanted, which any index finds.
    Oid comparison = InvalidOid;
    Oid collation = InvalidOid;
  };

  Oid table;
  /// The index begins with these, in any order.
  std::vector<Part> equal = {};
  /// And goes on with this one, in either direction.
  std::optional<Part> ordered = {};

  /// A B-tree that serves under the transaction's snapshot, open and locked, or null. May raise.
  Relation open_index() const;
  /// How many leading columns of the index `equal` gives, and which gives each. These may raise.
  int known_columns(Relation index) const;
  std::optional<std::size_t> part_for(Relation index, int position) const;
  bool is_met() const;
  /// The index is unique within the `equal` columns.
  bool finds_one_row() const;
  /// Empty if it would take an operator class other than the default.
  std::string command() const;
};

/// A lookup that an operator does in memory, for lack of an index or since the table is small.
struct IndexCandidate {
  IndexNeed need;
  /// The size from which the table is worth looking into.
  double blocks;

  /// `growth` is the factor by which the table must grow for that.
  static IndexCandidate after(const IndexNeed& need, double growth);
  bool has_become_useful() const;
};

/// The factor by which so many rows must grow until a copy is worth avoiding, at the price of
/// slower lookups. At most 1 if it is so already.
double growth_until_large(double rows, std::size_t columns);

/// The planner's estimates. `unknown` is the answer for a column without statistics.
double estimated_rows(Oid table);
double estimated_values(Oid table, AttrNumber column, double unknown);

}  // namespace live_views::scan
