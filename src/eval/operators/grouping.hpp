#pragma once

// Builds the operators that work on groups of rows from PostgreSQL's descriptions of them.
// The caller has computed every argument into a column, and labels the result. Nodes are read
// during the call only. These throw `NotIncremental` or `pg::Error`, and never raise.

#include <optional>
#include <vector>

#include "engine/groups/accumulator.hpp"
#include "engine/keys.hpp"
#include "engine/operator.hpp"
#include "pg/postgres.hpp"

namespace live_views::eval {

struct AggregateCall {
  const Aggref* aggregate;
  /// One for each entry of `args`, sort-only entries included.
  engine::Columns arguments;
  /// One for each entry of `aggdirectargs`. They are constant within a group.
  engine::Columns direct_arguments;
  /// The boolean result of FILTER.
  std::optional<std::size_t> filter;
  /// Set where the caller has a way of its own to maintain it, at logarithmic cost.
  std::optional<engine::AggregateFunction> given = {};
};

/// For a min or max, the operator in whose order it gives the first value. Otherwise invalid.
Oid extreme_ordering(const Aggref* aggregate);

struct AggregateSpec {
  engine::GroupKey key;
  /// Columns that depend on the key, and are passed through.
  engine::Columns carried;
  std::vector<AggregateCall> calls;
};

/// One row a group: the key, the carried columns, then each call's result. With no calls, this is
/// DISTINCT. The key and carried values are those of some row that is in the group.
///
/// `required_groups` may be null. Otherwise its rows are keys, and each has a group even when no
/// input row does; the row of no columns gives an ungrouped aggregate its one row. Then there are
/// no carried columns, and direct arguments follow the key in those rows.
engine::OperatorPtr make_aggregate(engine::OperatorPtr input, engine::OperatorPtr required_groups,
                                   const AggregateSpec& spec);

/// INTERSECT or EXCEPT, with or without ALL. Both inputs and the output have the same columns, and
/// `key` names them all.
engine::OperatorPtr make_set_operation(engine::OperatorPtr left, engine::OperatorPtr right,
                                       const engine::GroupKey& key, SetOpCmd command);

struct TopKSpec {
  engine::GroupKey group;
  engine::SortKey order;
  /// bigint columns, equal for all rows of a group once settled. NULL is as in SQL, and a negative
  /// value is a data error.
  std::optional<std::size_t> limit;
  std::optional<std::size_t> offset;
  /// The same, where they are constants.
  std::optional<std::int64_t> constant_limit;
  std::int64_t constant_offset = 0;
  /// Empty without WITH TIES.
  engine::SortKey ties;
};

/// The input rows that fall within each group's offset and limit. Ties go by `Row`'s own order.
engine::OperatorPtr make_top_k(engine::OperatorPtr input, const TopKSpec& spec);

struct WindowCall {
  const WindowFunc* function;
  engine::Columns arguments;
  std::optional<std::size_t> filter;
  /// Set for a row_number, rank or dense_rank above which rows may be left out.
  std::optional<std::int64_t> rank_limit;
};

struct WindowClauseSpec {
  /// For the frame options and the in_range functions.
  const WindowAgg* node;
  /// Columns that hold the frame's offsets, equal for all rows of a partition once settled.
  std::optional<std::size_t> start_offset;
  std::optional<std::size_t> end_offset;
  std::vector<WindowCall> calls = {};
};

struct WindowSpec {
  engine::GroupKey partition;
  engine::SortKey order;
  /// The input columns to pass through.
  engine::Columns carried;
  std::vector<WindowClauseSpec> clauses;
};

/// One row for each input row: the carried columns, then each call's result.
engine::OperatorPtr make_window(engine::OperatorPtr input, const WindowSpec& spec);

}  // namespace live_views::eval
