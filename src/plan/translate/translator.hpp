#pragma once

// From the server's plan tree to the relational plan.
//
// An expression is first bound: its references to a plan node's inputs become columns. It is then
// resolved: its subqueries and readings of the clock are joined in, and become columns too.

#include <map>

#include "pg/plans.hpp"
#include "plan/relation/algebra.hpp"
#include "plan/translate/server_plan.hpp"

namespace live_views::plan {

/// A plan node's rows.
struct Rows {
  RelationPtr relation;
  /// One for each entry of the target list.
  Columns columns = {};
  /// The order in which the executor would return them, as far as it is known.
  Order order = {};
  /// For a Sort, that of its input.
  Order order_before_sort = {};

  Column at(AttrNumber position) const { return columns.at(position - 1); }
  Grouping grouping(pg::EqualityColumns key) const;
  /// The order of rows with the same key, which a Sort by that key alone leaves as it was.
  Order order_within(const Grouping& key) const;
  /// The same rows under new names.
  Rows renamed() const;
};

/// What the references in a plan node's expressions stand for.
struct Scope {
  Columns outer = {};
  Columns inner = {};
  std::map<AttrNumber, Column> scan = {};
  /// Aggregates, GROUPING calls and window functions.
  std::vector<Assignment> calls = {};
};

/// A window operation that may yet take more clauses.
struct OpenWindow {
  Rows input;
  op::Window operation;
  /// Of the last clause.
  Scope scope = {};

  RelationPtr close() const { return make_relation(operation, {input.relation}); }
};

class Translator {
 public:
  explicit Translator(const ServerPlan& plan) : plan_(plan) {}

  Rows translate(const Plan* node);

 private:
  // translator.cpp
  void note_init_plans(const Plan* node);
  Rows dispatch(const Plan* node);
  Node* bind(const void* expression, const Scope& scope) const;
  Expressions bind_all(const List* expressions, const Scope& scope) const;
  /// Binds, resolves and computes.
  Column evaluate(RelationPtr& relation, const void* expression, const Scope& scope);
  /// For an argument of an aggregate, which is not evaluated where its FILTER, if any, fails.
  Column evaluate_if(RelationPtr& relation, const void* expression, const Expr* condition,
                     const Scope& scope);
  /// Applies the node's conditions and target list.
  Rows finish(const Plan* node, RelationPtr relation, const Scope& scope, Order order = {});
  Rows translate_with(const Plan* node, const std::map<int, Column>& parameters);
  /// A subplan that takes no arguments, under new names each time.
  Rows shared_subplan(int plan_id);
  const Plan* subplan(int plan_id) const;
  Rows result(const Result* node);
  Rows sort(const Sort* node);
  Rows append(const Plan* node, const List* children);

  // scans.cpp
  Rows table_scan(const Scan* node, op::Table table);
  Rows partitions(const Append* node);
  Rows scan_rows(const Scan* node, Rows input);
  Rows generator_scan(const Scan* node, const void* source);
  Rows project_set(const Plan* node);
  Rows recursion(const RecursiveUnion* node);
  Rows working_table(const WorkTableScan* node);
  const RangeTblEntry* range_of(const Scan* node) const;

  // joins.cpp
  Rows join_node(const Join* node, const List* clauses, const List* parameters);
  RelationPtr inner_join(RelationPtr left, RelationPtr right, const Expressions& conditions);
  /// A left, semi or anti join.
  RelationPtr one_sided_join(JoinType type, RelationPtr left, RelationPtr right,
                             Expressions conditions);
  /// Resolves each part on the side that it reads. Fails if a subquery reads both.
  bool resolve_by_side(RelationPtr& left, RelationPtr& right, Expressions& conditions);

  // aggregates.cpp
  Rows aggregate(const Agg* node);
  Rows group(const Plan* node, pg::EqualityColumns key);
  op::Call aggregate_call(const Aggref* original, const Scope& scope, Rows& input);
  /// For one grouping set, whose `inputs` are those of an `op::Aggregate`.
  void add_direct_arguments(op::Call& call, const Aggref* original, const Scope& scope,
                            const std::function<bool(int position)>& is_absent,
                            std::vector<RelationPtr>& inputs);
  Rows set_operation(const SetOp* node);

  // ordered.cpp
  Rows limit(const Limit* node);
  /// Whether the node returns rows of a recursion before that has ended.
  bool streams_recursion(const Plan* node) const;
  Node* limit_value(RelationPtr& relation, const Node* expression);
  Rows unique(const Unique* node);
  Rows window(const WindowAgg* node);
  OpenWindow open_window(const WindowAgg* node);
  op::Call window_call(const WindowFunc* original, const Scope& scope, RelationPtr& relation);

  // resolve.cpp
  /// Whether anything in the expression is to be resolved.
  bool is_dynamic(const void* expression) const;
  bool is_shared_value(Node* node) const;
  RelationPtr apply_conditions(RelationPtr relation, const Expressions& conditions);
  /// `guard`, if not null, is true for the rows for which the expression is evaluated at all.
  Node* resolve(RelationPtr& relation, Node* expression, Node* guard = nullptr);
  /// For CASE, AND, OR and COALESCE, whose later parts depend on the earlier. Otherwise null.
  Node* resolve_in_turn(RelationPtr& relation, Node* expression, Node* guard);
  Node* resolve_in_place(RelationPtr& relation, Node* expression);
  /// Whether this is a value that many rows share, so that its changes must not touch them all.
  bool is_bound(Node* expression) const;
  bool add_threshold(RelationPtr& relation, Node* test, std::optional<Column> mark,
                     Node* guard = nullptr);
  RelationPtr threshold_bounds(Node* bound, op::Threshold& threshold);

  // subqueries.cpp
  Node* subquery(RelationPtr& relation, const SubPlan* node, Node* guard = nullptr);
  Node* join_subquery(RelationPtr& relation, const SubPlan* node, const Rows& rows);
  Node* init_plan_value(RelationPtr& relation, int parameter);
  Node* quantified(RelationPtr& relation, const SubPlan* node, Rows rows);

  ServerPlan plan_;
  std::map<int, Column> parameters_;
  std::map<int, const SubPlan*> init_plans_;
  std::map<int, Rows> shared_subplans_;
  /// By a recursion's parameter: a working table to model others on.
  std::map<int, op::WorkingTable> working_tables_;
};

/// The nodes of one type in a plan node's target list and conditions, without repeats.
Expressions find_in_node(const Plan* node, NodeTag tag);

}  // namespace live_views::plan
