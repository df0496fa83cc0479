#include "eval/operators/grouping.hpp"

#include <map>

#include "engine/groups/aggregate.hpp"
#include "engine/groups/set_operation.hpp"
#include "engine/groups/top_k.hpp"
#include "eval/aggregates/method.hpp"
#include "eval/type_rules.hpp"
#include "pg/nodes.hpp"

namespace live_views::eval {
namespace {

Oid argument_collation(const Aggref* aggregate) {
  const Expr* argument = linitial_node(TargetEntry, aggregate->args)->expr;
  return pg::call([&] { return exprCollation(pg::as_node(argument)); });
}

std::optional<Method> distinct_method(const Aggref* aggregate, Invocation call) {
  if (call.arguments.size() != 1) return std::nullopt;
  const std::size_t column = std::exchange(call.arguments[0], 0);
  std::optional<Method> method = incremental_method(call);
  // DISTINCT sorts, which fixes how PostgreSQL rounds.
  if (!method || method->order_matters) return std::nullopt;
  const auto* clause = linitial_node(SortGroupClause, aggregate->aggdistinct);
  const Oid collation = argument_collation(aggregate);
  if (!clause->hashable && !equality_is_identity(clause->eqop, collation)) return std::nullopt;
  engine::AccumulatorPtr& accumulator = method->function.accumulator;
  accumulator = engine::distinct(
      accumulator,
      group_column(column, linitial_oid(aggregate->aggargtypes), clause->eqop, collation));
  if (!method->summary.empty()) method->summary += " distinct " + std::to_string(collation);
  method->cost = Cost::logarithmic;
  return method;
}

Method choose_method(const AggregateCall& call, engine::Columns direct_arguments) {
  if (call.given) return {{}, *call.given, Cost::logarithmic};
  const Aggref* aggregate = call.aggregate;
  Invocation invocation(aggregate->aggfnoid, aggregate->inputcollid, aggregate->aggtype,
                        call.arguments);
  invocation.direct_arguments = std::move(direct_arguments);
  std::optional<Method> method;
  if (aggregate->aggkind != AGGKIND_NORMAL) {
    invocation.within_group = linitial_node(SortGroupClause, aggregate->aggorder);
    invocation.within_group_collation = argument_collation(aggregate);
    method = incremental_method(invocation);
  } else if (aggregate->aggorder == NIL) {
    method = aggregate->aggdistinct == NIL ? incremental_method(invocation)
                                           : distinct_method(aggregate, invocation);
  }
  return method ? *std::move(method) : recomputing_method(aggregate, invocation);
}

const char* describe(Cost cost) {
  switch (cost) {
    case Cost::constant: return "constant";
    case Cost::logarithmic: return "logarithmic in the group";
    default: return "the rows of the group";
  }
}

}  // namespace

Oid extreme_ordering(const Aggref* aggregate) {
  if (aggregate->aggkind != AGGKIND_NORMAL || aggregate->aggorder != NIL) return InvalidOid;
  const Invocation call(aggregate->aggfnoid, aggregate->inputcollid, aggregate->aggtype,
                        engine::Columns(list_length(aggregate->args)));
  return returns_first_in_order(call) ? call.sort_operator : InvalidOid;
}

engine::OperatorPtr make_aggregate(engine::OperatorPtr input, engine::OperatorPtr required_groups,
                                   const AggregateSpec& spec) {
  using Summary = std::tuple<std::string, engine::Columns, std::optional<std::size_t>>;
  std::map<Summary, engine::AccumulatorPtr> accumulators;
  engine::Aggregate::Plan plan{spec.key, spec.carried};
  Cost cost = Cost::constant;
  for (const AggregateCall& call : spec.calls) {
    engine::Columns in_label;
    for (const std::size_t column : call.direct_arguments) {
      in_label.push_back(plan.key.size() + plan.carried.size() + plan.direct_arguments.size());
      plan.direct_arguments.push_back(column);
    }
    Method method = choose_method(call, std::move(in_label));
    engine::AccumulatorPtr& accumulator = method.function.accumulator;
    if (call.filter) accumulator = engine::filtered(accumulator, *call.filter);
    if (!method.summary.empty()) {
      const Summary summary{method.summary, call.arguments, call.filter};
      accumulator = accumulators.try_emplace(summary, accumulator).first->second;
    }
    cost = std::max(cost, method.cost);
    plan.functions.push_back(std::move(method.function));
  }
  plan.cost = describe(cost);
  return std::make_shared<engine::Aggregate>(std::move(input), std::move(required_groups),
                                             std::move(plan));
}

engine::OperatorPtr make_set_operation(engine::OperatorPtr left, engine::OperatorPtr right,
                                       const engine::GroupKey& key, SetOpCmd command) {
  using Kind = engine::SetOperation::Kind;
  const bool intersect = command == SETOPCMD_INTERSECT || command == SETOPCMD_INTERSECT_ALL;
  const bool all = command == SETOPCMD_INTERSECT_ALL || command == SETOPCMD_EXCEPT_ALL;
  return std::make_shared<engine::SetOperation>(std::move(left), std::move(right), key,
                                                intersect ? Kind::intersect : Kind::except, all);
}

engine::OperatorPtr make_top_k(engine::OperatorPtr input, const TopKSpec& spec) {
  return std::make_shared<engine::TopK>(std::move(input),
                                        engine::TopK::Plan{spec.group,
                                                           spec.order,
                                                           {spec.offset, spec.constant_offset},
                                                           {spec.limit, spec.constant_limit},
                                                           spec.ties});
}

}  // namespace live_views::eval
