#include "plan/lower/lowering.hpp"

#include <set>

#include "engine/union.hpp"
#include "eval/operators/expand.hpp"

namespace live_views::plan {
namespace {

List* target_list(const Expressions& expressions) {
  return pg::call([&] {
    List* list = NIL;
    for (Node* expression : expressions) {
      const auto position = static_cast<AttrNumber>(list_length(list) + 1);
      list = lappend(
          list, makeTargetEntry(reinterpret_cast<Expr*>(expression), position, nullptr, false));
    }
    return list;
  });
}

/// A plan that gives `outputs` of the scan, or else the results of all the functions in `source`.
Plan* generator_plan(const Scan* original, Node* source, const Expressions& outputs) {
  if (original == nullptr) {
    auto* plan = NEW_NODE(ProjectSet);
    plan->plan.lefttree = &NEW_NODE(Result)->plan;
    plan->plan.targetlist = target_list(elements(NODE_AS(List, source)));
    return &plan->plan;
  }
  Scan* scan = nullptr;
  if (const auto* functions = NODE_AS(FunctionScan, original)) {
    auto* plan = NEW_NODE(FunctionScan);
    plan->functions = NODE_AS(List, source);
    plan->funcordinality = functions->funcordinality;
    scan = &plan->scan;
  } else if (IsA(original, ValuesScan)) {
    auto* plan = NEW_NODE(ValuesScan);
    plan->values_lists = NODE_AS(List, source);
    scan = &plan->scan;
  } else {
    auto* plan = NEW_NODE(TableFuncScan);
    plan->tablefunc = NODE_AS(TableFunc, source);
    scan = &plan->scan;
  }
  scan->scanrelid = 1;
  Expressions columns;
  for (const Node* output : outputs) {
    const auto* column = NODE_AS(Var, output);
    columns.push_back(pg::as_node(pg::call([&] {
      return makeVar(1, column->varattno, column->vartype, column->vartypmod, column->varcollid, 0);
    })));
  }
  scan->plan.targetlist = target_list(columns);
  return &scan->plan;
}

/// The operators of a recursive term, and how they are connected.
std::string sign_body(const engine::LoopBody& body) {
  std::vector<engine::OperatorPtr> known{body.working_table};
  known.insert(known.end(), body.imports.begin(), body.imports.end());
  const auto number = [&](const engine::OperatorPtr& node) {
    return sign(std::ranges::find(known, node) - known.begin());
  };
  std::string signature;
  for (const engine::OperatorPtr& node : engine::operators_under(body.result)) {
    signature += '{' + node->name() + ':' + node->label().signature;
    for (const engine::OperatorPtr& input : node->inputs()) signature += number(input);
    signature += '}';
    known.push_back(node);
  }
  return signature + number(body.result);
}

}  // namespace

Layout layout_of(const Columns& columns) {
  Layout layout;
  for (const Column column : columns) layout.append(column);
  return layout;
}

scan::PlanParts Lowering::run(const RelationPtr& root, const Columns& columns) {
  find_demands(root, columns);
  parts_.root = assembler_.exact(lower(root), columns);
  // Some have given way to a twin, or to a plan that does without them.
  const std::vector<engine::OperatorPtr> operators = engine::operators_under(parts_.root);
  const std::set<engine::OperatorPtr> used(operators.begin(), operators.end());
  const auto keep_used = [&](auto&... sources) {
    (std::erase_if(sources, [&](const auto& source) { return !used.contains(source); }), ...);
  };
  keep_used(parts_.tables, parts_.foreign_tables, parts_.clocks, parts_.constants);
  return std::move(parts_);
}

void Lowering::find_demands(const RelationPtr& root, const Columns& columns) {
  std::vector<RelationPtr> nodes;
  transform(root, [&](const RelationPtr& node) {
    names_.learn(*node);
    return nodes.emplace_back(node);
  });
  add_all(demands_[root.get()].wanted, columns);
  std::ranges::reverse(nodes);  // Consumers now come before their inputs.
  for (const RelationPtr& node : nodes) {
    Demand& own = demands_.at(node.get());
    own.read = columns_read(node->operation, own.wanted);
    for (const RelationPtr& input : node->inputs) {
      Demand& below = demands_[input.get()];
      add_all(below.wanted, intersection(own.read, input->columns));
      ++below.consumers;
    }
  }
}

Stream Lowering::lower(const RelationPtr& node) {
  if (const auto found = dataflows_.back().streams.find(node.get());
      found != dataflows_.back().streams.end()) {
    return found->second;
  }
  pg::call([] { check_stack_depth(); });
  const bool is_outside = dataflows_.size() > 1 && !node->free.contains(dataflows_.back().loop);
  Stream stream = is_outside
                      ? import(node)
                      : std::visit([&](const auto& operation) { return build(operation, *node); },
                                   node->operation);
  if (demand(*node).consumers > 1) {
    if (!stream.pending.empty()) dataflows_.back().unready_streams.emplace(node.get(), stream);
    stream = assembler_.ready(stream, demand(*node).wanted);
    dataflows_.back().streams.emplace(node.get(), stream);
  }
  return stream;
}

Stream Lowering::import(const RelationPtr& node) {
  Dataflow inner = std::move(dataflows_.back());
  dataflows_.pop_back();
  Stream stream = assembler_.narrowed(lower(node), demand(*node).wanted);
  inner.imported.push_back(stream.source);
  stream.source = inner.body.imports.emplace_back(std::make_shared<engine::Source>());
  stream.source->label().detail = "input " + std::to_string(inner.imported.size() + 1);
  dataflows_.push_back(std::move(inner));
  return stream;
}

Stream Lowering::input_of(const Relation& node, std::size_t index, bool stored) {
  const Stream input = lower(node.inputs[index]);
  const ColumnSet read = intersection(demand(node).read, node.inputs[index]->columns);
  return stored ? assembler_.narrowed(input, read) : assembler_.ready(input, read);
}

engine::OperatorPtr Lowering::one_row() {
  const auto source = parts_.constants.emplace_back(std::make_shared<engine::Source>());
  source->pending().append(engine::Row(), 1);
  return assembler_.add(source, "one row", "one row", false);
}

Stream Lowering::build(const op::Unit& /*unit*/, const Relation& /*node*/) {
  return {one_row(), {}};
}

Stream Lowering::build(const op::Clock& clock, const Relation& /*node*/) {
  return {assembler_.add(parts_.clocks.emplace_back(std::make_shared<scan::ClockSource>()), "now",
                         "", false),
          layout_of({clock.now})};
}

Stream Lowering::build(const op::Table& table, const Relation& node) {
  const Oid relation = table.relation;
  Layout layout;
  std::vector<AttrNumber> positions;
  eval::Prefixes prefixes;
  std::string signature = sign(relation);
  for (const auto& entry : table.columns) {
    if (!demand(node).wanted.contains(entry.second)) continue;
    layout.append(entry.second);
    positions.push_back(entry.first);
    const auto prefix = table.prefixes.find(entry.second);
    prefixes.push_back(prefix == table.prefixes.end() ? std::nullopt
                                                      : std::optional(prefix->second));
    signature += sign(positions.back(), entry.second.type, prefixes.back());
  }
  engine::OperatorPtr source;
  if (table.poll_conditions == nullptr) {
    source = parts_.tables.emplace_back(
        std::make_shared<scan::TableSource>(relation, positions, prefixes));
    parts_.tables.back()->partitions = table.partitions;
    if (!table.partitions.empty()) signature += table.pruned_by;
  } else {
    source = parts_.foreign_tables.emplace_back(
        std::make_shared<scan::ForeignSource>(relation, positions, table.poll_conditions));
    signature += table.poll_conditions;
  }
  const std::string name = pg::call([&] { return get_rel_name(relation); });
  return {assembler_.add(source, signature, name, false), layout};
}

Stream Lowering::build(const op::Filter& filter, const Relation& node) {
  Stream stream = lower(node.inputs[0]);
  for (Node* condition : filter.conditions) stream.add_filter(condition, names_.of(condition));
  return stream;
}

Stream Lowering::build(const op::Extend& extend, const Relation& node) {
  Stream stream = lower(node.inputs[0]);
  for (const auto& [column, value] : extend.assignments) {
    if (demand(node).wanted.contains(column)) stream.add_column(column, value);
  }
  return stream;
}

Stream Lowering::build(const op::Expand& expand, const Relation& node) {
  const Stream input = input_of(node, 0, false);
  const ColumnSet& wanted = demand(node).wanted;
  Layout layout;
  const engine::Columns passed =
      layout.take(input.layout, intersection(wanted, node.inputs[0]->columns));
  Expressions outputs;
  for (const auto& [column, value] : expand.outputs) {
    if (expand.scan != nullptr && !wanted.contains(column)) continue;
    layout.append(column);
    outputs.push_back(value);
  }
  const eval::Generator generator{
      generator_plan(expand.scan, input.layout.to_registers(expand.source), outputs), expand.range,
      wanted.contains(expand.position)};
  if (generator.numbered) layout.append(expand.position);
  const std::string signature = sign(passed, generator.numbered) + serialize(generator.plan) +
                                serialize(expand.range == nullptr ? nullptr : expand.range->eref);
  const bool calls_functions = expand.scan == nullptr || IsA(expand.scan, FunctionScan);
  return {assembler_.add(
              std::make_shared<eval::Expand>(input.source, input.layout.width, generator, passed),
              signature, calls_functions ? names_.of(expand.source) : "", true),
          layout};
}

Stream Lowering::build(const op::Union& all, const Relation& node) {
  std::vector<std::size_t> wanted;
  for (std::size_t index = 0; index < all.outputs.size(); ++index) {
    if (demand(node).wanted.contains(all.outputs[index])) wanted.push_back(index);
  }
  if (node.inputs.size() == 1) {
    Stream stream = lower(node.inputs[0]);
    const Layout hidden = stream.layout;
    stream.layout.positions.clear();
    for (const std::size_t index : wanted) {
      stream.layout.positions[all.outputs[index]] = hidden.at(*all.branches[0][index]);
    }
    return stream;
  }
  std::vector<engine::OperatorPtr> inputs;
  std::vector<engine::Columns> columns;
  std::string signature;
  for (const auto& branch : all.branches) {
    const Stream input = input_of(node, inputs.size(), false);
    inputs.push_back(input.source);
    engine::Columns& positions = columns.emplace_back();
    for (const std::size_t index : wanted) {
      positions.push_back(branch[index] ? input.layout.at(*branch[index]) : engine::Union::kNull);
    }
    signature += sign(positions);
  }
  Layout layout;
  for (const std::size_t index : wanted) layout.append(all.outputs[index]);
  return {assembler_.add(std::make_shared<engine::Union>(inputs, columns), signature, "", false),
          layout};
}

Stream Lowering::build(const op::Recursion& recursion, const Relation& node) {
  const Columns columns = columns_of(recursion.columns);
  std::vector<engine::OperatorPtr> inputs{assembler_.exact(lower(node.inputs[0]), columns)};
  dataflows_.push_back(
      {{}, {}, recursion.loop, {std::make_shared<engine::Source>(), {}, nullptr}, {}});
  dataflows_.back().body.working_table->label().detail = "working table";
  const engine::OperatorPtr result = assembler_.exact(lower(node.inputs[1]), recursion.derived);
  Dataflow inner = std::move(dataflows_.back());
  dataflows_.pop_back();
  inner.body.result = result;
  inputs.insert(inputs.end(), inner.imported.begin(), inner.imported.end());

  Layout layout = layout_of(columns);
  const bool shows_depth = demand(node).wanted.contains(recursion.depth);
  if (shows_depth) layout.append(recursion.depth);
  std::string signature = sign(shows_depth);
  std::optional<engine::GroupKey> distinct;
  if (recursion.distinct) distinct = lower_grouping(recursion.columns, layout, signature);
  signature += sign_body(inner.body);
  return {
      assembler_.add(std::make_shared<engine::Recursion>(inputs, inner.body, distinct, shows_depth),
                     signature, recursion.distinct ? "UNION" : "UNION ALL", true),
      layout};
}

Stream Lowering::build(const op::WorkingTable& table, const Relation& /*node*/) {
  return {dataflows_.back().body.working_table, layout_of(table.columns)};
}

}  // namespace live_views::plan
