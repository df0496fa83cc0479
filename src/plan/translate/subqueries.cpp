// Subqueries in expressions. Each is joined to the rows that use it, and replaced by an expression
// over the columns that this adds.

#include "eval/not_incremental.hpp"
#include "plan/rewrite/failures.hpp"
#include "plan/rewrite/lateral.hpp"
#include "plan/translate/calls.hpp"
#include "plan/translate/translator.hpp"

namespace live_views::plan {
namespace {

/// A boolean that raises a data error when evaluated. Readers never see it: while a row fails, the
/// executor runs the query and reports its own error.
Node* failure() {
  auto* cast = NEW_NODE(CoerceViaIO);
  const Datum text = pg::call([] { return CStringGetTextDatum("more than one row"); });
  cast->arg = reinterpret_cast<Expr*>(make_constant(TEXTOID, text));
  cast->resulttype = BOOLOID;
  return pg::as_node(cast);
}

/// Joins a subquery's only row, or NULLs. Each value fails if there are more rows.
Expressions join_single_row(RelationPtr& relation, Rows rows) {
  Expressions values;
  for (const Column column : rows.columns) values.push_back(column.reference());
  if (has_one_row(*rows.relation)) {
    relation = lateral_join(relation, rows.relation, {JoinKind::inner});
    return values;
  }
  if (!has_at_most_one_row(*rows.relation)) {
    const op::Call count = count_rows();
    rows.relation = make_relation(op::Aggregate{{}, rows.columns, {count}}, {rows.relation});
    Node* several = call_function(F_INT8GT, {count.result.reference(), integer_constant(1)});
    Node* fails = case_when(several, failure(), boolean_constant(false));
    for (Node*& value : values) value = case_when(fails, null_like(value), value);
  }
  relation = lateral_left_join(relation, rows.relation, {});
  return values;
}

Node* join_array(RelationPtr& relation, const Rows& rows) {
  const op::Call array = collect_array(rows.columns.front(), rows.order);
  RelationPtr collected = make_relation(op::Aggregate{{}, {}, {array}}, {rows.relation, unit()});
  const Datum empty = pg::call(
      [&] { return PointerGetDatum(construct_empty_array(get_element_type(array.result.type))); });
  Node* value = array.result.reference();
  const Column result =
      extend(collected, case_when(is_null(value), make_constant(array.result.type, empty), value));
  relation = lateral_join(relation, collected, {JoinKind::inner});
  return result.reference();
}

/// Adds whether each row has a partner under `link`, and returns that column.
Node* join_mark(RelationPtr& relation, const RelationPtr& partners, op::Join link) {
  link.kind = JoinKind::mark;
  link.mark = Column::fresh(BOOLOID);
  relation = join(relation, partners, link);
  return link.mark.reference();
}

Node* join_existence(RelationPtr& relation, RelationPtr partners) {
  while (partners->as<op::Extend>() != nullptr) partners = partners->inputs[0];
  op::Join link = detach(relation, partners);
  return join_mark(relation, partners, std::move(link));
}

/// The subquery's test, with `values` for its output parameters.
Node* test_with(const SubPlan* node, const Expressions& values) {
  return pg::rewrite(node->testexpr, [&](Node* part) -> Node* {
    const auto* parameter = NODE_AS(Param, part);
    for (int index = 0; parameter != nullptr && index < list_length(node->paramIds); ++index) {
      if (list_nth_int(node->paramIds, index) == parameter->paramid) return values.at(index);
    }
    return nullptr;
  });
}

Expressions conjuncts(Node* test) {
  const auto* all = NODE_AS(BoolExpr, test);
  return all != nullptr && all->boolop == AND_EXPR ? elements(all->args) : Expressions{test};
}

/// Adds whether the test is NULL for some partner, and returns that column.
///
/// Comparisons are NULL only where an operand is. So a row with a NULL need meet all partners, but
/// any other only the partners with a NULL, and that choice is made a key.
Node* join_unknown(RelationPtr& relation, const RelationPtr& partners, op::Join link, Node* test) {
  Expressions own_nulls;
  Expressions partner_nulls;
  for (Node* part : conjuncts(test)) {
    const auto* comparison = NODE_AS(OpExpr, part);
    if (!eval::Comparison::of(comparison) ||
        overlaps(columns_in(operand(comparison, 0)), partners->columns) ||
        overlaps(columns_in(operand(comparison, 1)), relation->columns)) {
      link.conditions.push_back(is_null(test));
      return join_mark(relation, partners, std::move(link));
    }
    own_nulls.push_back(is_null(operand(comparison, 0)));
    partner_nulls.push_back(is_null(operand(comparison, 1)));
  }
  const Column for_nulls = Column::fresh(BOOLOID);
  const auto flagged = [&](const RelationPtr& rows, bool value) {
    return make_relation(op::Extend{{{for_nulls, boolean_constant(value)}}}, {rows});
  };
  link.keys.push_back({extend(relation, disjunction(own_nulls)), for_nulls});
  if (own_nulls.size() > 1) link.conditions.push_back(is_null(test));
  const RelationPtr with_nulls = filter(partners, {disjunction(partner_nulls)});
  return join_mark(relation, union_by_name({flagged(partners, true), flagged(with_nulls, false)}),
                   std::move(link));
}

}  // namespace

Node* Translator::subquery(RelationPtr& relation, const SubPlan* node, Node* guard) {
  std::map<int, Column> arguments;
  for (int index = 0; index < list_length(node->args); ++index) {
    Node* argument = resolve(relation, static_cast<Node*>(list_nth(node->args, index)));
    // A column of a query further out stays free, for that query to supply.
    const std::optional<Column> named = as_column(argument);
    arguments[list_nth_int(node->parParam, index)] = named ? *named : extend(relation, argument);
  }
  const Rows rows = translate_with(subplan(node->plan_id), arguments);
  const bool is_risky = may_fail(node->testexpr) || (!arguments.empty() && may_fail(rows.relation));
  Node* value = nullptr;
  extend_where(relation, is_risky ? guard : nullptr,
               [&](RelationPtr& asking) { value = join_subquery(asking, node, rows); });
  return value;
}

Node* Translator::join_subquery(RelationPtr& relation, const SubPlan* node, const Rows& rows) {
  switch (node->subLinkType) {
    case EXISTS_SUBLINK: return join_existence(relation, rows.relation);
    case ANY_SUBLINK:
    case ALL_SUBLINK: return quantified(relation, node, rows);
    case ARRAY_SUBLINK: return join_array(relation, rows);
    case EXPR_SUBLINK: return join_single_row(relation, rows).front();
    case ROWCOMPARE_SUBLINK: {
      Node* test = test_with(node, join_single_row(relation, rows));
      return resolve(relation, test);
    }
    default: throw eval::NotIncremental("this kind of subquery");
  }
}

Node* Translator::init_plan_value(RelationPtr& relation, int parameter) {
  const SubPlan* node = init_plans_.at(parameter);
  const Rows rows = shared_subplan(node->plan_id);
  RelationPtr single = unit();
  Node* value = nullptr;
  if (node->subLinkType == EXISTS_SUBLINK) {
    value = join_existence(single, rows.relation);
  } else if (node->subLinkType == ARRAY_SUBLINK) {
    value = join_array(single, rows);
  } else {
    int index = 0;
    while (list_nth_int(node->setParam, index) != parameter) ++index;
    value = join_single_row(single, rows).at(index);
  }
  relation = lateral_join(relation, single, {JoinKind::inner});
  return value;
}

// ALL is the negation of ANY with the opposite test.
Node* Translator::quantified(RelationPtr& relation, const SubPlan* node, Rows rows) {
  const bool is_all = node->subLinkType == ALL_SUBLINK;
  Expressions values;
  for (const Column column : rows.columns) values.push_back(column.reference());
  Expressions tests{test_with(node, values)};
  resolve_by_side(relation, rows.relation, tests);
  Node* test = is_all ? negation(tests.front()) : tests.front();

  const op::Join link = detach(relation, rows.relation);
  op::Join matching = link;
  for (Node* part : conjuncts(test)) matching.conditions.push_back(part);
  Node* found = join_mark(relation, rows.relation, std::move(matching));
  if (!is_all && node->unknownEqFalse) return found;
  Node* unknown = join_unknown(relation, rows.relation, link, test);
  return case_when(found, boolean_constant(!is_all),
                   case_when(unknown, null_like(found), boolean_constant(is_all)));
}

}  // namespace live_views::plan
