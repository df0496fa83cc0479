#pragma once

// The relational plan. Nodes never change and may be shared. Columns go by name, and a node may
// read columns that none of its inputs has: those of an outer query, until it is decorrelated.

#include <functional>
#include <memory>
#include <variant>

#include "eval/comparison.hpp"
#include "plan/relation/expression.hpp"

namespace live_views::plan {

struct GroupBy {
  Column column;
  /// Invalid to group by identity.
  Oid equality = InvalidOid;
  Oid collation = InvalidOid;

  bool operator==(const GroupBy&) const = default;
};

struct SortBy {
  Column column;
  Oid ordering;
  Oid collation = InvalidOid;
  bool nulls_first = false;

  bool operator==(const SortBy&) const = default;
};

using Grouping = std::vector<GroupBy>;
using Order = std::vector<SortBy>;

/// Whether rows that agree on the key tie in this order. A column can be sorted by another rule
/// than it is grouped by, as citext is when it is cast to text.
bool decides(const Grouping& key, const SortBy& order);

struct Assignment {
  Column column;
  Node* value;
};

/// One column of each input, which must be identical.
struct JoinKey {
  Column left;
  Column right;
  bool matches_null = true;
};

/// One column of each input, under an inequality.
struct JoinBound {
  Column left;
  Column right;
  eval::Comparison comparison;
};

namespace op {

/// One row of no columns.
struct Unit {};

struct Clock {
  Column now;
};

struct Table {
  Oid relation;
  boost::container::flat_map<AttrNumber, Column> columns;
  bool is_partitioned = false;
  /// If not empty, only these are read: the planner has ruled out the rest by `pruned_by`.
  std::vector<Oid> partitions = {};
  std::string pruned_by = {};
  /// The estimate of the rows that pass the scan's conditions.
  double rows = 0;
  /// Null unless it is a foreign table.
  const char* poll_conditions = nullptr;
  /// Text columns of which only so many leading characters are used.
  ColumnMap<int32> prefixes = {};
};

struct Filter {
  Expressions conditions;
};

/// Adds columns.
struct Extend {
  std::vector<Assignment> assignments;
};

/// Adds the columns of each row that a plan without tables generates.
struct Expand {
  /// A function, table function or VALUES scan, or null for functions in a target list.
  const Scan* scan;
  const RangeTblEntry* range;
  /// The scan's functions or values, or a list of the target list's functions.
  Node* source;
  /// With the Var that each is in the scan.
  std::vector<Assignment> outputs;
  Column position;
};

/// UNION ALL. With one input, it renames some columns and hides the rest.
struct Union {
  Columns outputs;
  /// For each input and output. Nothing stands for NULL.
  std::vector<std::vector<std::optional<Column>>> branches;
};

/// All but an inner join hide the right input's columns.
struct Join {
  enum class Kind : std::uint8_t { inner, semi, anti, mark };

  Kind kind;
  std::vector<JoinKey> keys = {};
  Expressions conditions = {};
  /// Whether the left row has a partner, for a mark join.
  Column mark = {};
  std::vector<JoinBound> bounds = {};
};

/// Compares a column with one of the second input, which has at most one row for each key.
struct Threshold {
  std::vector<JoinKey> keys;
  JoinBound test;
  /// The result. Without it, rows are filtered.
  std::optional<Column> mark;
  /// A column of the second input, below which rows never change their result again.
  std::optional<Column> horizon = {};
};

struct Call {
  Column result;
  /// An Aggref or WindowFunc whose arguments and filter are columns.
  Node* function;
  /// An aggregate's direct arguments in the required groups.
  Columns required_arguments = {};
};

/// A second input holds groups that are wanted even when they are empty.
struct Aggregate {
  Grouping key;
  Columns carried = {};
  std::vector<Call> calls = {};
  Columns required_key = {};
};

struct SetOperation {
  SetOpCmd command;
  /// The left input's columns, which are also the output.
  Grouping key;
  Columns right;
};

struct TopK {
  Grouping group;
  Order order;
  /// Each a constant that is not negative, a column, or null.
  Node* limit;
  Node* offset = nullptr;
  /// For WITH TIES. The planner may sort by other columns that equal these, or not at all.
  Order ties = {};
};

struct Window {
  struct Clause {
    const WindowAgg* node;
    std::optional<Column> start_offset = {};
    std::optional<Column> end_offset = {};
    std::vector<Call> calls = {};
  };

  Grouping partition;
  Order order;
  std::vector<Clause> clauses = {};
  /// A rank, and the greatest value of it that is wanted.
  std::optional<std::pair<Column, std::int64_t>> rank_limit = {};
};

/// The inputs are the non-recursive term and the recursive one.
struct Recursion {
  /// Stands for the recursion among the free columns of whatever reads its working table.
  Column loop;
  /// The non-recursive term's columns, which are also the output.
  Grouping columns;
  bool distinct;
  /// The recursive term's columns, and then the depth that they came from.
  Columns derived;
  /// The iteration that gave a row.
  Column depth;
};

struct WorkingTable {
  Column loop;
  /// As `Recursion::derived`.
  Columns columns;
  /// Outer columns whose value each row carries, and where.
  ColumnMap<Column> supplies = {};
};

}  // namespace op

using Operation = std::variant<op::Unit, op::Clock, op::Table, op::Filter, op::Extend, op::Expand,
                               op::Union, op::Join, op::Threshold, op::Aggregate, op::SetOperation,
                               op::TopK, op::Window, op::Recursion, op::WorkingTable>;

struct Relation;
using RelationPtr = std::shared_ptr<const Relation>;

struct Relation {
  Operation operation;
  std::vector<RelationPtr> inputs;
  ColumnSet columns;
  /// Read here or below, and produced outside.
  ColumnSet free;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&operation);
  }
};

RelationPtr make_relation(Operation operation, std::vector<RelationPtr> inputs = {});

/// What the operation must be given to produce the `wanted` columns. Includes all of `wanted`
/// where it passes its input on.
ColumnSet columns_read(const Operation& operation, const ColumnSet& wanted);

/// Rebuilds a plan from the leaves up, passing each node once through `change`.
RelationPtr transform(const RelationPtr& root,
                      const std::function<RelationPtr(const RelationPtr&)>& change);

}  // namespace live_views::plan
