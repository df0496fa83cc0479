// Joins the values that an expression takes from subqueries and from the clock to its rows.

#include "plan/rewrite/decorrelate.hpp"
#include "plan/rewrite/failures.hpp"
#include "plan/translate/time.hpp"
#include "plan/translate/translator.hpp"

namespace live_views::plan {
namespace {

Node* join_clock(RelationPtr& relation) {
  const Column now = Column::fresh(TIMESTAMPTZOID);
  relation = join(relation, make_relation(op::Clock{now}), {JoinKind::inner});
  return now.reference();
}

/// Whether the node has a value of its own, unlike a list, say.
bool is_computation(Node* node) {
  switch (nodeTag(node)) {
    case T_FuncExpr:
    case T_OpExpr: return !pg::call([&] { return expression_returns_set(node); });
    case T_BoolExpr:
    case T_CaseExpr:
    case T_CoalesceExpr:
    case T_CoerceViaIO:
    case T_MinMaxExpr:
    case T_NullTest:
    case T_ScalarArrayOpExpr:
    case T_SQLValueFunction: return true;
    default: return false;
  }
}

/// A guard that also asks for `condition`, which it evaluates only where the old one holds.
Node* narrow_guard(Node* guard, Node* condition) {
  return guard == nullptr ? condition : case_when(guard, condition, boolean_constant(false));
}

bool returns_at_most_one_row(const Plan* plan) {
  if (const auto* limit = NODE_AS(Limit, plan)) {
    return as_integer(limit->limitCount) == 1 && limit->limitOption != LIMIT_OPTION_WITH_TIES;
  }
  const auto* aggregate = NODE_AS(Agg, plan);
  return aggregate != nullptr && aggregate->aggstrategy == AGG_PLAIN &&
         aggregate->groupingSets == NIL;
}

}  // namespace

bool Translator::is_shared_value(Node* node) const {
  const auto* parameter = NODE_AS(Param, node);
  return parameter != nullptr ? init_plans_.contains(parameter->paramid) : reads_clock(node);
}

bool Translator::is_dynamic(const void* expression) const {
  return pg::contains(expression,
                      [&](Node* node) { return IsA(node, SubPlan) || is_shared_value(node); });
}

bool Translator::is_bound(Node* expression) const {
  bool per_row = has_placeholder(expression);
  pg::visit(expression, [&](Node* node) {
    const auto* subquery = NODE_AS(SubPlan, node);
    if (subquery == nullptr) {
      per_row = per_row || IsA(node, Var);
      return true;
    }
    // A bound is computed for outer values that may not occur, so it must not fail for those.
    per_row = per_row || subquery->subLinkType != EXPR_SUBLINK ||
              !returns_at_most_one_row(subplan(subquery->plan_id));
    return false;
  });
  return !per_row && is_dynamic(expression);
}

RelationPtr Translator::apply_conditions(RelationPtr relation, const Expressions& conditions) {
  for (Node* condition : conditions) {
    if (add_threshold(relation, condition, std::nullopt)) continue;
    Node* resolved = resolve(relation, condition);
    relation = filter(relation, {resolved});
  }
  return relation;
}

Node* Translator::resolve(RelationPtr& relation, Node* expression, Node* guard) {
  return pg::rewrite(expression, [&](Node* node) -> Node* {
    if (!is_dynamic(node)) return node;
    if (const Column mark = Column::fresh(BOOLOID); add_threshold(relation, node, mark, guard)) {
      return mark.reference();
    }
    if (is_computation(node) && is_bound(node) && columns_in(node).empty()) {
      // Computed once and then joined, so that rows are touched only when the result changes.
      RelationPtr shared = unit();
      Node* value = resolve_in_place(shared, node);
      const Column column = compute(shared, value);
      relation = join(relation, shared, {JoinKind::inner});
      return column.reference();
    }
    if (const auto* subplan = NODE_AS(SubPlan, node)) return subquery(relation, subplan, guard);
    return is_shared_value(node) ? resolve_in_place(relation, node)
                                 : resolve_in_turn(relation, node, guard);
  });
}

Node* Translator::resolve_in_turn(RelationPtr& relation, Node* expression, Node* guard) {
  const auto resolve_part = [&](auto*& part, Node* own_guard) {
    Node* resolved = resolve(relation, pg::as_node(part), own_guard);
    part = reinterpret_cast<std::remove_reference_t<decltype(part)>>(resolved);
    return resolved;
  };
  if (IsA(expression, CaseExpr)) {
    CaseExpr* choice = copy_of(NODE_AS(CaseExpr, expression));
    resolve_part(choice->arg, guard);
    for (CaseWhen* branch : pg::Each<CaseWhen>(choice->args)) {
      Node* taken = is_true(resolve_part(branch->expr, guard));
      resolve_part(branch->result, narrow_guard(guard, taken));
      guard = narrow_guard(guard, negation(taken));
    }
    resolve_part(choice->defresult, guard);
    return pg::as_node(choice);
  }
  if (!IsA(expression, BoolExpr) && !IsA(expression, CoalesceExpr)) return nullptr;
  Node* copy = copy_of(expression);
  const auto* logic = NODE_AS(BoolExpr, copy);
  List* parts = logic != nullptr ? logic->args : NODE_AS(CoalesceExpr, copy)->args;
  for (int index = 0; index < list_length(parts); ++index) {
    Node* part = resolve_part(parts->elements[index].ptr_value, guard);
    const bool is_or = logic != nullptr && logic->boolop == OR_EXPR;
    guard = narrow_guard(
        guard, logic == nullptr ? is_null(part) : negation(is_true(is_or ? part : negation(part))));
  }
  return copy;
}

Node* Translator::resolve_in_place(RelationPtr& relation, Node* expression) {
  Node* now = nullptr;
  return pg::rewrite(expression, [&](Node* node) -> Node* {
    if (const auto* subplan = NODE_AS(SubPlan, node)) return subquery(relation, subplan);
    if (!is_shared_value(node)) return nullptr;
    if (const auto* value = NODE_AS(Param, node)) return init_plan_value(relation, value->paramid);
    if (now == nullptr) now = join_clock(relation);
    return at_time(node, now);
  });
}

bool Translator::add_threshold(RelationPtr& relation, Node* test, std::optional<Column> mark,
                               Node* guard) {
  if (!IsA(test, OpExpr) || !is_dynamic(test)) return false;
  if (Node* separated = separate_clock(test)) test = separated;
  const auto* operands = NODE_AS(OpExpr, test);
  const std::optional<eval::Comparison> comparison = eval::Comparison::of(operands);
  if (!comparison) return false;
  for (const int side : {1, 0}) {
    Node* bound = operand(operands, side);
    Node* value = operand(operands, 1 - side);
    // A bound such as `now() - lifetime` moves once for each distinct lifetime.
    const bool moves_by_key =
        pg::contains(bound, reads_clock) && !is_dynamic(value) && !has_placeholder(bound);
    if (!(is_bound(bound) || moves_by_key) || is_bound(value) || has_placeholder(value) ||
        !overlaps(columns_in(value), relation->columns)) {
      continue;
    }
    value = resolve(relation, value, guard);
    op::Threshold threshold{{}, {{}, {}, side == 1 ? *comparison : comparison->commuted()}, mark};
    RelationPtr bounds = threshold_bounds(bound, threshold);
    const bool is_risky = may_fail(value) || (!bounds->free.empty() && may_fail(bounds));
    extend_where(relation, is_risky ? guard : nullptr, [&](RelationPtr& rows) {
      threshold.test.left = compute(rows, value);
      threshold.keys = tag_by_outer(rows, bounds);
      rows = make_relation(std::move(threshold), {rows, bounds});
    });
    return true;
  }
  return false;
}

RelationPtr Translator::threshold_bounds(Node* bound, op::Threshold& threshold) {
  RelationPtr bounds = unit();
  RelationPtr clock = unit();
  Node* now = join_clock(clock);
  if (Node* horizon = lowest_future_value(bound, now)) {
    threshold.horizon = extend(clock, horizon);
    threshold.test.right = extend(clock, at_time(bound, now));
    return clock;
  }
  Node* value = resolve_in_place(bounds, bound);
  threshold.test.right = compute(bounds, value);
  return bounds;
}

}  // namespace live_views::plan
