#include "plan/rewrite/lateral.hpp"
#include "plan/translate/translator.hpp"

namespace live_views::plan {
namespace {

bool is_equality(Node* condition) {
  const auto comparison = eval::Comparison::of(NODE_AS(OpExpr, condition));
  return comparison && comparison->comparator == engine::Comparator::equal;
}

/// The planner may go on naming the columns of the side that an anti join has found nothing in.
RelationPtr pad_with_nulls(const RelationPtr& relation, const Columns& columns) {
  op::Extend nulls;
  for (const Column column : ColumnSet(columns.begin(), columns.end())) {
    nulls.assignments.push_back({column, null_like(column.reference())});
  }
  return make_relation(std::move(nulls), {relation});
}

}  // namespace

Rows Translator::join_node(const Join* node, const List* clauses, const List* parameters) {
  Rows left = translate(node->plan.lefttree);
  std::map<int, Column> arguments;
  for (const NestLoopParam* parameter : pg::Each<NestLoopParam>(parameters)) {
    arguments[parameter->paramno] = evaluate(left.relation, parameter->paramval, {left.columns});
  }
  Rows right = translate_with(node->plan.righttree, arguments);
  const Scope scope{left.columns, right.columns};
  Expressions conditions = bind_all(clauses, scope);
  for (Node* condition : bind_all(node->joinqual, scope)) conditions.push_back(condition);

  const JoinType type = pg::unmirrored(node->jointype);
  if (type != node->jointype) std::swap(left, right);
  RelationPtr joined;
  if (type == JOIN_INNER) {
    joined = inner_join(left.relation, right.relation, conditions);
  } else if (type == JOIN_FULL) {
    joined = union_by_name({one_sided_join(JOIN_LEFT, left.relation, right.relation, conditions),
                            one_sided_join(JOIN_ANTI, right.relation, left.relation, conditions)});
  } else {
    joined = one_sided_join(type, left.relation, right.relation, conditions);
  }
  if (type == JOIN_ANTI) joined = pad_with_nulls(joined, right.columns);

  // Which side comes first is the planner's choice, but a lateral function's rows keep their order.
  Order order = left.order;
  if (type != JOIN_SEMI && type != JOIN_ANTI) {
    order.insert(order.end(), right.order.begin(), right.order.end());
  }
  return finish(&node->plan, joined, scope, order);
}

RelationPtr Translator::inner_join(RelationPtr left, RelationPtr right,
                                   const Expressions& conditions) {
  Expressions plain;
  Expressions dynamic;
  for (Node* condition : conditions) (is_dynamic(condition) ? dynamic : plain).push_back(condition);
  // With a key of its own, the join goes first, and subqueries see only the rows that are left.
  if (std::ranges::none_of(plain, is_equality) && resolve_by_side(left, right, dynamic)) {
    plain.insert(plain.end(), dynamic.begin(), dynamic.end());
    dynamic.clear();
  }
  return apply_conditions(lateral_join(left, right, {JoinKind::inner, {}, plain}), dynamic);
}

RelationPtr Translator::one_sided_join(JoinType type, RelationPtr left, RelationPtr right,
                                       Expressions conditions) {
  if (!resolve_by_side(left, right, conditions)) {
    right = apply_conditions(right, std::exchange(conditions, {}));
  }
  if (type == JOIN_LEFT) return lateral_left_join(left, right, conditions);
  return lateral_join(left, right,
                      {type == JOIN_SEMI ? JoinKind::semi : JoinKind::anti, {}, conditions});
}

bool Translator::resolve_by_side(RelationPtr& left, RelationPtr& right, Expressions& conditions) {
  const ColumnSet left_columns = left->columns;
  const ColumnSet right_columns = right->columns;
  const auto reads_both = [&](Node* node) {
    if (!IsA(node, SubPlan)) return false;
    const ColumnSet read = columns_in(node);
    return overlaps(read, left_columns) && overlaps(read, right_columns);
  };
  if (pg::contains(make_list(conditions), reads_both)) return false;
  for (Node*& condition : conditions) {
    condition = pg::rewrite(condition, [&](Node* node) -> Node* {
      if (!is_dynamic(node)) return node;
      const ColumnSet read = columns_in(node);
      if (!overlaps(read, right_columns)) return resolve(left, node);
      return overlaps(read, left_columns) ? nullptr : resolve(right, node);
    });
  }
  return true;
}

}  // namespace live_views::plan
