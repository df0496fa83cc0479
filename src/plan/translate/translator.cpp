#include "plan/translate/translator.hpp"

#include "eval/not_incremental.hpp"

namespace live_views::plan {
namespace {

template <class T>
const T* as(const Plan* node) {
  return reinterpret_cast<const T*>(node);
}

/// For a Sort or a MergeAppend.
Order order_of(const auto* node, const Rows& rows) {
  Order order;
  for (int index = 0; index < node->numCols; ++index) {
    order.push_back({rows.at(node->sortColIdx[index]), node->sortOperators[index],
                     node->collations[index], node->nullsFirst[index]});
  }
  return order;
}

bool same_tree(const void* left, const void* right) {
  return pg::call([&] { return equal(left, right); });
}

Column column_for(const Var* reference, const Scope& scope) {
  if (reference->varno == OUTER_VAR) return scope.outer.at(reference->varattno - 1);
  if (reference->varno == INNER_VAR) return scope.inner.at(reference->varattno - 1);
  return scope.scan.at(reference->varattno);
}

/// The column, with the type that `original` gives it.
Node* reference_like(const Node* original, Column column) {
  Column retyped = Column::fresh_for(original);
  retyped.id = column.id;
  return retyped.reference();
}

}  // namespace

Grouping Rows::grouping(pg::EqualityColumns key) const {
  Grouping grouping;
  for (int index = 0; index < key.count; ++index) {
    grouping.push_back({at(key.positions[index]), key.operators[index], key.collations[index]});
  }
  return grouping;
}

Order Rows::order_within(const Grouping& key) const {
  const auto is_key = [&](const SortBy& part) { return decides(key, part); };
  return std::ranges::all_of(order, is_key) ? order_before_sort : order;
}

Rows Rows::renamed() const {
  Rows copy{relation, columns, order};
  for (const SortBy& part : order) copy.columns.push_back(part.column);
  copy.columns = rename(copy.relation, copy.columns);
  for (std::size_t index = 0; index < order.size(); ++index) {
    copy.order[index].column = copy.columns[columns.size() + index];
  }
  copy.columns.resize(columns.size());
  return copy;
}

Expressions find_in_node(const Plan* node, NodeTag tag) {
  Expressions found;
  const auto enter = [&](Node* part) {
    if (nodeTag(part) != tag) return !IsA(part, Aggref) && !IsA(part, GroupingFunc);
    if (std::ranges::none_of(found, [&](Node* known) { return same_tree(known, part); })) {
      found.push_back(part);
    }
    return false;
  };
  pg::visit(node->targetlist, enter);
  pg::visit(node->qual, enter);
  return found;
}

Rows Translator::translate(const Plan* node) {
  pg::call([] { check_stack_depth(); });
  pg::check_interrupts();
  note_init_plans(node);
  return dispatch(node);
}

void Translator::note_init_plans(const Plan* node) {
  for (const SubPlan* init_plan : pg::Each<SubPlan>(node->initPlan)) {
    for (const int parameter : pg::Each<int>(init_plan->setParam))
      init_plans_[parameter] = init_plan;
  }
}

Rows Translator::dispatch(const Plan* node) {
  const auto* scan = as<Scan>(node);
  switch (nodeTag(node)) {
    case T_SeqScan: return table_scan(scan, {range_of(scan)->relid, {}});
    case T_SubqueryScan: return scan_rows(scan, translate(as<SubqueryScan>(node)->subplan));
    case T_CteScan: return scan_rows(scan, shared_subplan(as<CteScan>(node)->ctePlanId));
    case T_WorkTableScan: return working_table(as<WorkTableScan>(node));
    case T_FunctionScan: return generator_scan(scan, as<FunctionScan>(node)->functions);
    case T_ValuesScan: return generator_scan(scan, as<ValuesScan>(node)->values_lists);
    case T_TableFuncScan: return generator_scan(scan, as<TableFuncScan>(node)->tablefunc);
    case T_ProjectSet: return project_set(node);
    case T_Result: return result(as<Result>(node));
    case T_Append: return partitions(as<Append>(node));
    case T_MergeAppend: return append(node, as<MergeAppend>(node)->mergeplans);
    case T_RecursiveUnion: return recursion(as<RecursiveUnion>(node));
    case T_NestLoop: return join_node(as<Join>(node), NIL, as<NestLoop>(node)->nestParams);
    case T_HashJoin: return join_node(as<Join>(node), as<HashJoin>(node)->hashclauses, NIL);
    case T_MergeJoin: return join_node(as<Join>(node), as<MergeJoin>(node)->mergeclauses, NIL);
    case T_Hash:
    case T_Material: return translate(node->lefttree);
    case T_Sort: return sort(as<Sort>(node));
    case T_Agg: return aggregate(as<Agg>(node));
    case T_Group: {
      const auto* key = as<Group>(node);
      return group(node, {key->numCols, key->grpColIdx, key->grpOperators, key->grpCollations});
    }
    case T_SetOp: return set_operation(as<SetOp>(node));
    case T_Unique: return unique(as<Unique>(node));
    case T_Limit: return limit(as<Limit>(node));
    case T_WindowAgg: return window(as<WindowAgg>(node));
    case T_SampleScan: throw eval::NotIncremental("TABLESAMPLE");
    case T_ForeignScan: throw eval::NotIncremental("a foreign table");
    case T_CustomScan: throw eval::NotIncremental("an extension's custom scan");
    case T_LockRows: throw eval::NotIncremental("a locking clause");
    default: throw eval::NotIncremental("a plan node of type " + std::to_string(nodeTag(node)));
  }
}

Node* Translator::bind(const void* expression, const Scope& scope) const {
  return pg::rewrite(expression, [&](Node* node) -> Node* {
    if (const auto* reference = NODE_AS(Var, node)) {
      return reference_like(node, column_for(reference, scope));
    }
    if (const auto* parameter = NODE_AS(Param, node)) {
      const auto found = parameters_.find(parameter->paramid);
      return found == parameters_.end() ? node : reference_like(node, found->second);
    }
    if (!IsA(node, Aggref) && !IsA(node, GroupingFunc) && !IsA(node, WindowFunc)) return nullptr;
    for (const auto& [column, call] : scope.calls) {
      if (same_tree(call, node)) return column.reference();
    }
    throw eval::NotIncremental("an aggregate of an outer query in this position");
  });
}

Expressions Translator::bind_all(const List* expressions, const Scope& scope) const {
  return elements(reinterpret_cast<List*>(bind(expressions, scope)));
}

Column Translator::evaluate(RelationPtr& relation, const void* expression, const Scope& scope) {
  Node* value = resolve(relation, bind(expression, scope));
  return compute(relation, value);
}

Column Translator::evaluate_if(RelationPtr& relation, const void* expression, const Expr* condition,
                               const Scope& scope) {
  Node* value = bind(expression, scope);
  if (condition != nullptr && !as_column(value) && !IsA(value, Const)) {
    Node* passes = evaluate(relation, condition, scope).reference();
    value = case_when(negation(is_true(passes)), null_like(value), value);
  }
  value = resolve(relation, value);
  return compute(relation, value);
}

Rows Translator::finish(const Plan* node, RelationPtr relation, const Scope& scope, Order order) {
  Rows rows{
      apply_conditions(std::move(relation), bind_all(node->qual, scope)), {}, std::move(order)};
  for (const TargetEntry* entry : pg::Each<TargetEntry>(node->targetlist)) {
    rows.columns.push_back(evaluate(rows.relation, entry->expr, scope));
  }
  return rows;
}

Rows Translator::translate_with(const Plan* node, const std::map<int, Column>& parameters) {
  std::map<int, Column> outer = parameters_;
  for (const auto& [parameter, column] : parameters) parameters_[parameter] = column;
  Rows rows = translate(node);
  parameters_ = std::move(outer);
  return rows;
}

const Plan* Translator::subplan(int plan_id) const {
  return static_cast<Plan*>(list_nth(plan_.statement->subplans, plan_id - 1));
}

Rows Translator::shared_subplan(int plan_id) {
  if (!shared_subplans_.contains(plan_id)) {
    Rows rows = translate(subplan(plan_id));
    // Its parameters may stand for other columns next time.
    if (!rows.relation->free.empty()) return rows;
    shared_subplans_.emplace(plan_id, std::move(rows));
  }
  return shared_subplans_.at(plan_id).renamed();
}

Rows Translator::result(const Result* node) {
  Rows input = node->plan.lefttree == nullptr ? Rows{unit()} : translate(node->plan.lefttree);
  const Expressions gate = bind_all(reinterpret_cast<List*>(node->resconstantqual), {});
  if (node->plan.lefttree != nullptr && is_dynamic(make_list(gate))) {
    input.relation = join(input.relation, apply_conditions(unit(), gate), {JoinKind::semi});
  } else {
    input.relation = apply_conditions(input.relation, gate);
  }
  Scope scope{input.columns};
  // Where there are no rows, a Result still names the columns of the tables that it stands for.
  for (Node* reference : find_in_node(&node->plan, T_Var)) {
    if (const auto* lost = NODE_AS(Var, reference); lost->varno != OUTER_VAR) {
      scope.scan.emplace(lost->varattno, extend(input.relation, null_like(lost)));
    }
  }
  return finish(&node->plan, input.relation, scope, input.order);
}

Rows Translator::sort(const Sort* node) {
  Rows rows = translate(node->plan.lefttree);
  rows.order_before_sort = std::exchange(rows.order, order_of(node, rows));
  return rows;
}

Rows Translator::append(const Plan* node, const List* children) {
  op::Union all;
  for (const TargetEntry* entry : pg::Each<TargetEntry>(node->targetlist)) {
    all.outputs.push_back(Column::fresh_for(entry->expr));
  }
  std::vector<RelationPtr> inputs;
  for (const Plan* child : pg::Each<Plan>(children)) {
    Rows rows = translate(child);
    rows.columns.resize(all.outputs.size());
    all.branches.emplace_back(rows.columns.begin(), rows.columns.end());
    inputs.push_back(rows.relation);
  }
  Rows rows{make_relation(all, std::move(inputs)), all.outputs};
  if (const auto* merge = NODE_AS(MergeAppend, node)) rows.order = order_of(merge, rows);
  return rows;
}

}  // namespace live_views::plan
