// Plan nodes that put equal rows together.

#include "plan/translate/calls.hpp"
#include "plan/translate/translator.hpp"

namespace live_views::plan {
namespace {

/// A prefix of a node's grouping columns.
using GroupingSet = pg::EqualityColumns;

std::vector<GroupingSet> grouping_sets(const Agg* node) {
  std::vector<const Agg*> rollups{node};
  for (const Agg* rollup : pg::Each<Agg>(node->chain)) rollups.push_back(rollup);
  std::vector<GroupingSet> sets;
  for (const Agg* rollup : rollups) {
    GroupingSet set{rollup->numCols, rollup->grpColIdx, rollup->grpOperators,
                    rollup->grpCollations};
    if (node->groupingSets == NIL) sets.push_back(set);
    for (const List* members : pg::Each<List>(rollup->groupingSets)) {
      set.count = list_length(members);
      sets.push_back(set);
    }
  }
  return sets;
}

bool is_in(GroupingSet set, int position) {
  return std::count(set.positions, set.positions + set.count, position) > 0;
}

bool is_in_any(const std::vector<GroupingSet>& sets, int position) {
  return std::ranges::any_of(sets, [&](GroupingSet set) { return is_in(set, position); });
}

/// The columns that a node returns without grouping by them, since its key determines them.
Columns dependent_columns(const Plan* node, const Rows& input,
                          const std::vector<GroupingSet>& sets) {
  Columns columns;
  for (const Node* found : find_in_node(node, T_Var)) {
    const AttrNumber position = NODE_AS(Var, found)->varattno;
    if (!is_in_any(sets, position)) columns.push_back(input.at(position));
  }
  return columns;
}

Node* grouping_bits(const GroupingFunc* call, GroupingSet set) {
  int32 bits = 0;
  for (const int position : pg::Each<int>(call->cols)) {
    bits = (bits << 1) | (is_in(set, position) ? 0 : 1);
  }
  return int4_constant(bits);
}

/// The rows of one operand, where both come in one stream.
Rows operand_rows(Rows both, Column flag, int which) {
  Node* test = call_function(F_INT4EQ, {flag.reference(), int4_constant(which)});
  both.relation = filter(both.relation, {test});
  return both;
}

}  // namespace

op::Call Translator::aggregate_call(const Aggref* original, const Scope& scope, Rows& input) {
  Aggref* call = copy_of(original);
  call->aggno = call->aggtransno = 0;
  op::Call result{Column::fresh_for(call), pg::as_node(call)};
  for (TargetEntry* entry : pg::Each<TargetEntry>(call->args)) {
    const Column value = evaluate_if(input.relation, entry->expr, call->aggfilter, scope);
    entry->expr = reinterpret_cast<Expr*>(value.reference());
  }
  if (call->aggfilter != nullptr) {
    const Column passes = evaluate(input.relation, call->aggfilter, scope);
    call->aggfilter = reinterpret_cast<Expr*>(passes.reference());
  }
  call->aggdirectargs = NIL;
  keep_input_order(call, input.order);
  return result;
}

void Translator::add_direct_arguments(op::Call& call, const Aggref* original, const Scope& scope,
                                      const std::function<bool(int position)>& is_absent,
                                      std::vector<RelationPtr>& inputs) {
  if (original->aggdirectargs == NIL) return;
  Expressions direct;
  for (const Node* argument : pg::Each<Node>(original->aggdirectargs)) {
    const Node* in_set = pg::rewrite(argument, [&](Node* node) {
      const auto* column = NODE_AS(Var, node);
      return column != nullptr && is_absent(column->varattno) ? null_like(node) : nullptr;
    });
    direct.push_back(evaluate(inputs[0], in_set, scope).reference());
    if (inputs.size() == 2) call.required_arguments.push_back(evaluate(inputs[1], in_set, {}));
  }
  Aggref* function = flat_copy_of(NODE_AS(Aggref, call.function));
  function->aggdirectargs = make_list(direct);
  call.function = pg::as_node(function);
}

Rows Translator::aggregate(const Agg* node) {
  Rows input = translate(node->plan.lefttree);
  const std::vector<GroupingSet> sets = grouping_sets(node);
  input.order = input.order_within(input.grouping(sets.front()));
  const bool has_sets = node->groupingSets != NIL;
  // Two positions can hold one column, and yet be NULL in different sets.
  if (has_sets) input = input.renamed();
  const auto is_total = [&](GroupingSet set) {
    return set.count == 0 && (has_sets || node->aggstrategy == AGG_PLAIN);
  };

  Scope scope{input.columns};
  op::Aggregate model{{}, dependent_columns(&node->plan, input, sets)};
  for (Node* call : find_in_node(&node->plan, T_Aggref)) {
    model.calls.push_back(aggregate_call(NODE_AS(Aggref, call), scope, input));
    scope.calls.push_back({model.calls.back().result, call});
  }
  align_calls(model.calls, input.relation);
  for (Node* call : find_in_node(&node->plan, T_GroupingFunc)) {
    scope.calls.push_back({Column::fresh(INT4OID), call});
  }

  std::vector<RelationPtr> results;
  for (const GroupingSet set : sets) {
    op::Aggregate operation = model;
    operation.key = input.grouping(set);
    std::vector<RelationPtr> inputs{input.relation};
    if (is_total(set)) inputs.push_back(unit());
    // The columns of the other grouping sets are NULL in this one.
    const auto is_absent = [&](int position) {
      return !is_in(set, position) && is_in_any(sets, position);
    };
    for (std::size_t index = 0; index < operation.calls.size(); ++index) {
      add_direct_arguments(operation.calls[index], NODE_AS(Aggref, scope.calls[index].value), scope,
                           is_absent, inputs);
    }
    op::Extend bits;
    for (const auto& [column, call] : scope.calls) {
      if (const auto* grouping = NODE_AS(GroupingFunc, call)) {
        bits.assignments.push_back({column, grouping_bits(grouping, set)});
      }
    }
    results.push_back(
        make_relation(std::move(bits), {make_relation(std::move(operation), std::move(inputs))}));
  }
  return finish(&node->plan, has_sets ? union_by_name(results) : results.front(), scope);
}

Rows Translator::group(const Plan* node, pg::EqualityColumns key) {
  const Rows input = translate(node->lefttree);
  op::Aggregate distinct{input.grouping(key), dependent_columns(node, input, {key})};
  return finish(node, make_relation(std::move(distinct), {input.relation}), {input.columns});
}

Rows Translator::set_operation(const SetOp* node) {
  Rows left = translate(node->plan.lefttree).renamed();
  Rows right;
  const AttrNumber flag = pg::operand_flag(node);
  if (flag == 0) {
    right = translate(node->plan.righttree);
  } else {
    right = operand_rows(left, left.at(flag), 1).renamed();
    left = operand_rows(left, left.at(flag), 0);
  }
  op::SetOperation operation{node->cmd, left.grouping(pg::compared_columns(node)), {}};
  for (GroupBy& part : operation.key) part.equality = pg::as_equality(node, part.equality);
  for (const GroupBy& part : right.grouping(pg::compared_columns(node))) {
    operation.right.push_back(part.column);
  }
  Rows rows{make_relation(std::move(operation), {left.relation, right.relation}), left.columns};
  if (flag != 0) {
    rows.columns[flag - 1] = extend(rows.relation, null_like(left.at(flag).reference()));
  }
  return rows;
}

}  // namespace live_views::plan
