// Plan nodes whose result depends on the order of their input.

#include "eval/not_incremental.hpp"
#include "plan/translate/translator.hpp"

namespace live_views::plan {
namespace {

using engine::Comparator;

bool is_call_of(const Node* call, std::initializer_list<Oid> functions) {
  return std::ranges::count(functions, NODE_AS(WindowFunc, call)->winfnoid) > 0;
}

/// Whether the calls tell rows apart by their position alone, and never ask which are peers.
bool ignores_peers(const WindowAgg* node, const Expressions& calls) {
  const bool counts_rows = (node->frameOptions & FRAMEOPTION_ROWS) != 0 &&
                           (node->frameOptions & FRAMEOPTION_EXCLUSION) == 0;
  return std::ranges::all_of(calls, [&](const Node* call) {
    if (is_call_of(call, {F_RANK_, F_DENSE_RANK_, F_PERCENT_RANK_, F_CUME_DIST_})) return false;
    return counts_rows ||
           is_call_of(call, {F_ROW_NUMBER, F_NTILE, F_LAG_ANYELEMENT, F_LAG_ANYELEMENT_INT4,
                             F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE, F_LEAD_ANYELEMENT,
                             F_LEAD_ANYELEMENT_INT4, F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE});
  });
}

Order window_order(const WindowAgg* node, const List* clauses, const Rows& input) {
  Order order;
  for (int index = 0; index < node->ordNumCols; ++index) {
    const auto* clause = static_cast<SortGroupClause*>(list_nth(clauses, index));
    order.push_back({input.at(node->ordColIdx[index]), clause->sortop, node->ordCollations[index],
                     clause->nulls_first});
  }
  return order;
}

/// Finds `rank <= constant` among the conditions under which the executor would stop early.
std::optional<std::pair<Column, std::int64_t>> rank_limit(const WindowAgg* node,
                                                          const Scope& scope) {
  for (const Node* condition : pg::Each<Node>(node->runCondition)) {
    const auto* test = NODE_AS(OpExpr, condition);
    std::optional<eval::Comparison> comparison = eval::Comparison::of(test);
    if (!comparison) continue;
    const int side = IsA(operand(test, 0), Var) ? 0 : 1;
    if (side == 1) comparison = comparison->commuted();
    const auto* output = NODE_AS(Var, operand(test, side));
    const std::optional<std::int64_t> limit = as_integer(operand(test, 1 - side));
    if (output == nullptr || !limit || comparison->comparator > Comparator::at_most) continue;
    const Expr* ranked = get_tle_by_resno(node->plan.targetlist, output->varattno)->expr;
    for (const auto& [column, call] : scope.calls) {
      if (call != pg::as_node(ranked)) continue;
      if (!is_call_of(call, {F_ROW_NUMBER, F_RANK_, F_DENSE_RANK_})) continue;
      const int excluded = comparison->comparator == Comparator::less ? 1 : 0;
      return std::pair(column, std::max<std::int64_t>(*limit, excluded) - excluded);
    }
  }
  return std::nullopt;
}

}  // namespace

Node* Translator::limit_value(RelationPtr& relation, const Node* expression) {
  if (expression == nullptr || as_integer(expression) >= 0) return pg::as_node(expression);
  return evaluate(relation, expression, {}).reference();
}

bool Translator::streams_recursion(const Plan* node) const {
  if (node == nullptr || IsA(node, Sort) || IsA(node, Agg) || IsA(node, Hash)) return false;
  if (const auto* scan = NODE_AS(CteScan, node)) return streams_recursion(subplan(scan->ctePlanId));
  if (const auto* scan = NODE_AS(SubqueryScan, node)) return streams_recursion(scan->subplan);
  if (const auto* append = NODE_AS(Append, node)) {
    for (const Plan* child : pg::Each<Plan>(append->appendplans)) {
      if (streams_recursion(child)) return true;
    }
  }
  return IsA(node, RecursiveUnion) || streams_recursion(node->lefttree) ||
         streams_recursion(node->righttree);
}

Rows Translator::limit(const Limit* node) {
  // The executor would stop such a recursion early, and nothing else may ever end it.
  if (plan_.has_unordered_limit && node->limitCount != nullptr &&
      streams_recursion(node->plan.lefttree)) {
    throw eval::NotIncremental("LIMIT without ORDER BY over a recursive query");
  }
  Rows rows = translate(node->plan.lefttree);
  op::TopK top{{}, rows.order, limit_value(rows.relation, node->limitCount)};
  top.offset = limit_value(rows.relation, node->limitOffset);
  for (const GroupBy& part : rows.grouping(
           {node->uniqNumCols, node->uniqColIdx, node->uniqOperators, node->uniqCollations})) {
    const Oid ordering =
        pg::call([&] { return get_ordering_op_for_equality_op(part.equality, true); });
    top.ties.push_back({part.column, ordering, part.collation});
  }
  return {make_relation(std::move(top), {rows.relation}), rows.columns, rows.order};
}

Rows Translator::unique(const Unique* node) {
  const Rows rows = translate(node->plan.lefttree);
  const Grouping key =
      rows.grouping({node->numCols, node->uniqColIdx, node->uniqOperators, node->uniqCollations});
  const auto is_key = [&](Column column) {
    return std::ranges::count(key, column, &GroupBy::column) > 0;
  };
  Order within_group = rows.order;
  std::erase_if(within_group, [&](const SortBy& part) { return decides(key, part); });
  if (within_group.empty() && std::ranges::all_of(rows.columns, is_key)) {
    return {make_relation(op::Aggregate{key}, {rows.relation}), rows.columns, rows.order};
  }
  if (within_group.empty()) within_group = rows.order_before_sort;
  return {make_relation(op::TopK{key, within_group, integer_constant(1)}, {rows.relation}),
          rows.columns, rows.order};
}

op::Call Translator::window_call(const WindowFunc* original, const Scope& scope,
                                 RelationPtr& relation) {
  WindowFunc* call = flat_copy_of(original);
  call->winref = 0;
  Expressions arguments;
  for (const Node* argument : pg::Each<Node>(original->args)) {
    arguments.push_back(evaluate_if(relation, argument, original->aggfilter, scope).reference());
  }
  call->args = make_list(arguments);
  if (call->aggfilter != nullptr) {
    call->aggfilter =
        reinterpret_cast<Expr*>(evaluate(relation, call->aggfilter, scope).reference());
  }
  return {Column::fresh_for(call), pg::as_node(call)};
}

// Clauses with the same partition and order must see peers in one order, so they share an operator.
OpenWindow Translator::open_window(const WindowAgg* node) {
  const auto* below = NODE_AS(WindowAgg, node->plan.lefttree);
  OpenWindow open;
  if (below != nullptr && !below->topWindow) {
    pg::call([] { check_stack_depth(); });
    note_init_plans(&below->plan);
    open = open_window(below);
    open.input.columns.clear();
    for (const TargetEntry* entry : pg::Each<TargetEntry>(below->plan.targetlist)) {
      // A column may be a result that the input does not have yet.
      const std::optional<Column> named = as_column(bind(entry->expr, open.scope));
      const bool is_own = IsA(entry->expr, WindowFunc) || IsA(entry->expr, Var);
      open.input.columns.push_back(is_own ? named.value()
                                          : evaluate(open.input.relation, entry->expr, open.scope));
    }
  } else {
    open.input = translate(node->plan.lefttree);
  }
  Rows& input = open.input;
  const Expressions calls = find_in_node(&node->plan, T_WindowFunc);
  op::Window own{input.grouping({node->partNumCols, node->partColIdx, node->partOperators,
                                 node->partCollations}),
                 window_order(node, plan_.order_of(node), input)};
  if (own.order.empty() && ignores_peers(node, calls))
    own.order = input.order_within(own.partition);
  if (open.operation.partition != own.partition || open.operation.order != own.order) {
    if (!open.operation.clauses.empty()) input.relation = open.close();
    open.operation = std::move(own);
  }

  op::Window::Clause& clause = open.operation.clauses.emplace_back(op::Window::Clause{node});
  if (node->startOffset != nullptr) {
    clause.start_offset = evaluate(input.relation, node->startOffset, {});
  }
  if (node->endOffset != nullptr) clause.end_offset = evaluate(input.relation, node->endOffset, {});
  open.scope = {input.columns};
  for (Node* call : calls) {
    clause.calls.push_back(window_call(NODE_AS(WindowFunc, call), open.scope, input.relation));
    open.scope.calls.push_back({clause.calls.back().result, call});
  }
  return open;
}

Rows Translator::window(const WindowAgg* node) {
  OpenWindow open = open_window(node);
  // A lower window's conditions are repeated in the top one's, since that must see every row.
  if (node->topWindow) open.operation.rank_limit = rank_limit(node, open.scope);
  Rows rows = finish(&node->plan, open.close(), open.scope, open.input.order);
  if (!node->topWindow) return rows;
  Scope outputs;
  for (std::size_t index = 0; index < rows.columns.size(); ++index) {
    outputs.scan.emplace(index + 1, rows.columns[index]);
  }
  rows.relation = apply_conditions(rows.relation, bind_all(node->runCondition, outputs));
  return rows;
}

}  // namespace live_views::plan
