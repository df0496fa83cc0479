// Plan nodes that rows come from.

#include "eval/not_incremental.hpp"
#include "plan/rewrite/decorrelate.hpp"
#include "plan/translate/scan_rules.hpp"
#include "plan/translate/translator.hpp"
#include "scan/sources.hpp"

namespace live_views::plan {
namespace {

std::map<AttrNumber, const Var*> scanned_columns(const Scan* node) {
  std::map<AttrNumber, const Var*> columns;
  for (const Node* found : find_in_node(&node->plan, T_Var)) {
    const auto* reference = NODE_AS(Var, found);
    columns.emplace(reference->varattno, reference);
  }
  return columns;
}

Column whole_row(RelationPtr& relation, const Var* reference, const Expressions& fields,
                 const RangeTblEntry* range) {
  auto* row = NEW_NODE(RowExpr);
  row->args = make_list(fields);
  row->row_typeid = reference->vartype;
  row->row_format = COERCE_IMPLICIT_CAST;
  if (reference->vartype == RECORDOID) row->colnames = range->eref->colnames;
  return extend(relation, pg::as_node(row));
}

/// Adds all of the table's columns, and returns them as the fields of its row type.
Expressions add_all_columns(op::Table& table) {
  TupleDesc layout = pg::call([&] {
    ::Relation heap = table_open(table.relation, NoLock);
    TupleDesc copy = CreateTupleDescCopy(RelationGetDescr(heap));
    table_close(heap, NoLock);
    return copy;
  });
  Expressions fields;
  for (int index = 0; index < layout->natts; ++index) {
    const FormData_pg_attribute* field = TupleDescAttr(layout, index);
    if (field->attisdropped) {
      fields.push_back(null_like(integer_constant(0)));
      continue;
    }
    const Column column = Column::fresh(field->atttypid, field->atttypmod, field->attcollation);
    fields.push_back(table.columns.emplace(field->attnum, column).first->second.reference());
  }
  return fields;
}

/// Scans with equal text keep the same partitions, now and after any have come or gone.
std::string conditions_on_parent(const List* conditions, Oid partition, Oid parent) {
  return serialize(pg::rewrite(conditions, [&](Node* node) -> Node* {
    const auto* column = NODE_AS(Var, node);
    if (column == nullptr) return nullptr;
    Column of_parent = Column::of(column);
    of_parent.id =
        pg::call([&] { return scan::matching_column(partition, column->varattno, parent); });
    return of_parent.reference();
  }));
}

/// The order in which a function or a recursion gives its rows.
SortBy by_position(Column position) { return {position, Int8LessOperator}; }

op::WorkingTable with_new_columns(op::WorkingTable table) {
  for (Column& column : table.columns) column = column.twin();
  for (auto& depth : table.supplies) depth.second = table.columns.back();
  return table;
}

}  // namespace

const RangeTblEntry* Translator::range_of(const Scan* node) const {
  return rt_fetch(node->scanrelid, plan_.statement->rtable);
}

/// With one source for all partitions, they can come and go under operators that stay.
Rows Translator::partitions(const Append* node) {
  const Oid table =
      pg::call([&] { return uniformly_scanned_table(node, plan_.statement->rtable); });
  if (!OidIsValid(table)) return append(&node->plan, node->appendplans);
  const auto* first = static_cast<const Scan*>(linitial(node->appendplans));
  note_init_plans(&first->plan);
  op::Table source{.relation = table, .columns = {}, .is_partitioned = true};
  if (list_length(node->appendplans) != pg::call([&] { return count_leaves(table); })) {
    for (const auto* child : pg::Each<Scan>(node->appendplans)) {
      source.partitions.push_back(range_of(child)->relid);
    }
    source.pruned_by = conditions_on_parent(first->plan.qual, range_of(first)->relid, table);
  }
  Rows rows = table_scan(first, std::move(source));
  rows.columns.resize(list_length(node->plan.targetlist));
  return rows;
}

Rows Translator::table_scan(const Scan* node, op::Table table) {
  table.rows = node->plan.plan_rows;
  if (range_of(node)->relkind == RELKIND_FOREIGN_TABLE) {
    table.poll_conditions = pg::call([&] { return conditions_for_poll(node->plan.qual); });
  }
  const std::map<AttrNumber, const Var*> columns = scanned_columns(node);
  // In the parent's order, so that the plan is the same whichever partition comes first.
  std::map<AttrNumber, const Var*> in_order;
  for (const auto& [position, reference] : columns) {
    if (position < 0 && position != TableOidAttributeNumber) {
      throw eval::NotIncremental("a system column");
    }
    const auto find = [&, own = position] {
      return scan::matching_column(range_of(node)->relid, own, table.relation);
    };
    if (position != 0) in_order.emplace(pg::call(find), reference);
  }
  Scope scope;
  for (const auto& [position, reference] : in_order) {
    const Column column = table.columns[position] = Column::fresh_for(reference);
    scope.scan.emplace(reference->varattno, column);
  }
  const Expressions fields = columns.contains(0) ? add_all_columns(table) : Expressions();
  RelationPtr relation = make_relation(std::move(table));
  if (columns.contains(0)) {
    scope.scan.emplace(0, whole_row(relation, columns.at(0), fields, range_of(node)));
  }
  return finish(&node->plan, relation, scope);
}

Rows Translator::scan_rows(const Scan* node, Rows input) {
  Scope scope;
  for (const auto& [position, reference] : scanned_columns(node)) {
    if (position != 0) {
      scope.scan.emplace(position, input.at(position));
      continue;
    }
    // Columns beyond those that have names are only there to sort by.
    Expressions fields;
    for (int index = 0; index < list_length(range_of(node)->eref->colnames); ++index) {
      fields.push_back(input.columns.at(index).reference());
    }
    scope.scan.emplace(0, whole_row(input.relation, reference, fields, range_of(node)));
  }
  return finish(&node->plan, input.relation, scope, input.order);
}

Rows Translator::generator_scan(const Scan* node, const void* source) {
  RelationPtr input = unit();
  op::Expand expand{
      node, range_of(node), resolve(input, bind(source, {})), {}, Column::fresh(INT8OID)};
  Scope scope;
  for (const auto& [position, reference] : scanned_columns(node)) {
    expand.outputs.push_back({Column::fresh_for(reference), pg::as_node(reference)});
    scope.scan.emplace(position, expand.outputs.back().column);
  }
  return finish(&node->plan, make_relation(expand, {input}), scope, {by_position(expand.position)});
}

Rows Translator::project_set(const Plan* node) {
  Rows rows = translate(node->lefttree);
  const Scope scope{std::exchange(rows.columns, {})};
  op::Expand expand{nullptr, nullptr, nullptr, {}, Column::fresh(INT8OID)};
  Expressions functions;
  for (const TargetEntry* entry : pg::Each<TargetEntry>(node->targetlist)) {
    if (!pg::call([&] { return expression_returns_set(pg::as_node(entry->expr)); })) {
      rows.columns.push_back(evaluate(rows.relation, entry->expr, scope));
      continue;
    }
    functions.push_back(resolve(rows.relation, bind(entry->expr, scope)));
    expand.outputs.push_back({rows.columns.emplace_back(Column::fresh_for(entry->expr)), nullptr});
  }
  expand.source = pg::as_node(make_list(functions));
  rows.order.push_back(by_position(expand.position));
  return {make_relation(std::move(expand), {rows.relation}), rows.columns, rows.order};
}

// The recursive term is decorrelated as if its depth were an outer column, so that all iterations
// run through one dataflow and never mix.
Rows Translator::recursion(const RecursiveUnion* node) {
  const Rows seed = translate(node->plan.lefttree).renamed();
  const Column depth = Column::fresh(INT8OID);
  op::WorkingTable model{Column::fresh(INT8OID), seed.columns, {{depth, depth}}};
  model.columns.push_back(depth);
  working_tables_.insert_or_assign(node->wtParam, model);
  const Rows step = translate(node->plan.righttree);
  const Tagged tagged = decorrelate(step.relation, {depth}, [&](const ColumnSet& /*depth*/) {
    op::WorkingTable table = with_new_columns(model);
    table.supplies.clear();
    Tagged depths = distinct_values(make_relation(table), {table.columns.back()});
    return Tagged{depths.relation, {{depth, depths.tags.begin()->second}}};
  });

  op::Recursion recursion{model.loop, {}, node->numCols > 0, step.columns, depth.twin()};
  recursion.derived.push_back(tagged.tags.at(depth));
  recursion.columns =
      seed.grouping({node->numCols, node->dupColIdx, node->dupOperators, node->dupCollations});
  if (!recursion.distinct) {
    for (const Column column : seed.columns) recursion.columns.push_back({column});
  }
  return {make_relation(recursion, {seed.relation, tagged.relation}),
          seed.columns,
          {by_position(recursion.depth)}};
}

Rows Translator::working_table(const WorkTableScan* node) {
  const op::WorkingTable table = with_new_columns(working_tables_.at(node->wtParam));
  return scan_rows(&node->scan, {make_relation(table), table.columns});
}

}  // namespace live_views::plan
