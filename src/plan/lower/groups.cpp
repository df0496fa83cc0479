#include "eval/operators/grouping.hpp"
#include "eval/type_rules.hpp"
#include "plan/lower/lowering.hpp"

namespace live_views::plan {
namespace {

/// For a call's argument or filter, once `to_registers` has been through it.
std::optional<std::size_t> register_of(const void* argument) {
  if (const auto* entry = NODE_AS(TargetEntry, argument)) argument = entry->expr;
  const auto* parameter = NODE_AS(Param, argument);
  return parameter == nullptr ? std::nullopt : std::optional<std::size_t>(parameter->paramid);
}

engine::Columns registers_of(const List* arguments) {
  engine::Columns positions;
  for (const Node* argument : pg::Each<Node>(arguments)) {
    positions.push_back(register_of(argument).value());
  }
  return positions;
}

std::optional<std::size_t> position_of(std::optional<Column> column, const Layout& layout) {
  return column ? std::optional(layout.at(*column)) : std::nullopt;
}

eval::WindowClauseSpec lower_frame(const op::Window::Clause& clause, const Layout& layout,
                                   std::string& signature) {
  const WindowAgg& frame = *clause.node;
  eval::WindowClauseSpec spec{&frame, position_of(clause.start_offset, layout),
                              position_of(clause.end_offset, layout)};
  signature += sign(frame.frameOptions, frame.startInRangeFunc, frame.endInRangeFunc,
                    frame.inRangeColl, frame.inRangeAsc, frame.inRangeNullsFirst, frame.ordNumCols,
                    spec.start_offset, spec.end_offset);
  return spec;
}

std::string with_prefix(const char* prefix, const std::string& text) {
  return text.empty() ? text : prefix + text;
}

}  // namespace

Columns columns_of(const Grouping& grouping) {
  Columns columns;
  for (const GroupBy& part : grouping) columns.push_back(part.column);
  return columns;
}

engine::GroupKey lower_grouping(const Grouping& grouping, const Layout& layout,
                                std::string& signature) {
  engine::GroupKey key;
  for (const auto& [column, equality, collation] : grouping) {
    const std::size_t position = layout.at(column);
    key.push_back(OidIsValid(equality)
                      ? eval::group_column(position, column.type, equality, collation)
                      : engine::GroupColumn{position});
    signature += sign(position, equality, collation);
  }
  signature += '|';
  return key;
}

engine::SortKey lower_order(const Order& order, const Layout& layout, std::string& signature) {
  engine::SortKey key;
  for (const SortBy& part : order) {
    const std::size_t position = layout.at(part.column);
    key.push_back(eval::sort_column(position, part.ordering, part.collation, part.nulls_first));
    signature += sign(position, part.ordering, part.collation, part.nulls_first);
  }
  signature += '|';
  return key;
}

std::string Lowering::describe(const Grouping& grouping, const Order& order) const {
  const std::string groups = with_prefix("by ", names_.of_each(grouping));
  return groups +
         with_prefix(groups.empty() ? "ordered by " : ", ordered by ", names_.of_each(order));
}

Stream Lowering::build(const op::Aggregate& aggregate, const Relation& node) {
  const Stream input = input_of(node, 0, false);
  const ColumnSet& wanted = demand(node).wanted;
  std::string signature;
  eval::AggregateSpec spec{lower_grouping(aggregate.key, input.layout, signature), {}, {}};
  Layout layout = layout_of(columns_of(aggregate.key));
  for (const Column column : aggregate.carried) {
    if (!wanted.contains(column) || layout.positions.contains(column)) continue;
    spec.carried.push_back(input.layout.at(column));
    layout.append(column);
  }
  signature += sign(spec.carried);
  Columns required = aggregate.required_key;
  std::vector<std::string> results;
  for (const op::Call& call : aggregate.calls) {
    if (!wanted.contains(call.result)) continue;
    const auto* function = NODE_AS(Aggref, input.layout.to_registers(call.function));
    spec.calls.push_back({function, registers_of(function->args),
                          registers_of(function->aggdirectargs), register_of(function->aggfilter)});
    required.insert(required.end(), call.required_arguments.begin(), call.required_arguments.end());
    layout.append(call.result);
    signature += serialize(function);
    results.push_back(names_.of(call.result));
  }
  const engine::OperatorPtr required_groups =
      node.inputs.size() == 2 ? assembler_.exact(lower(node.inputs[1]), required) : nullptr;
  const std::string groups = describe(aggregate.key, {});
  const bool evaluates =
      !spec.calls.empty() || std::ranges::any_of(spec.key, [](const engine::GroupColumn& part) {
        return part.equivalence != nullptr;
      });
  std::string detail = join_text(results) + with_prefix(results.empty() ? "" : " ", groups);
  const engine::OperatorPtr rows = candidates_for_extremes(node, input, spec, detail);
  return {assembler_.add(eval::make_aggregate(rows, required_groups, spec), signature, detail,
                         evaluates),
          layout};
}

Stream Lowering::build(const op::SetOperation& set, const Relation& node) {
  const Columns columns = columns_of(set.key);
  const engine::OperatorPtr left = assembler_.exact(lower(node.inputs[0]), columns);
  const engine::OperatorPtr right = assembler_.exact(lower(node.inputs[1]), set.right);
  const Layout layout = layout_of(columns);
  std::string signature = sign(set.command);
  const engine::GroupKey key = lower_grouping(set.key, layout, signature);
  return {assembler_.add(eval::make_set_operation(left, right, key, set.command), signature,
                         describe(set.key, {}), true),
          layout};
}

Stream Lowering::build(const op::TopK& top, const Relation& node) {
  const Stream input = input_of(node, 0, true);
  std::string signature;
  eval::TopKSpec spec;
  spec.group = lower_grouping(top.group, input.layout, signature);
  spec.order = lower_order(top.order, input.layout, signature);
  spec.limit = position_of(as_column(top.limit), input.layout);
  spec.offset = position_of(as_column(top.offset), input.layout);
  spec.constant_limit = as_integer(top.limit);
  spec.constant_offset = as_integer(top.offset).value_or(0);
  spec.ties = lower_order(top.ties, input.layout, signature);
  signature += sign(spec.limit, spec.offset, spec.constant_limit, spec.constant_offset);
  const std::string limit = top.limit == nullptr ? "all" : names_.of(top.limit);
  std::string detail = limit + with_prefix(" ", describe(top.group, top.order));
  const engine::OperatorPtr rows = candidates_for_top(node, input, detail);
  return {assembler_.add(eval::make_top_k(rows, spec), signature, detail, true), input.layout};
}

Stream Lowering::build(const op::Window& window, const Relation& node) {
  const ColumnSet& wanted = demand(node).wanted;
  const auto is_wanted = [&](const op::Call& call) { return wanted.contains(call.result); };
  const auto is_used = [&](const op::Window::Clause& clause) {
    return std::ranges::any_of(clause.calls, is_wanted);
  };
  if (std::ranges::none_of(window.clauses, is_used)) return lower(node.inputs[0]);
  const Stream input = input_of(node, 0, true);
  std::string signature;
  Layout layout;
  eval::WindowSpec spec{lower_grouping(window.partition, input.layout, signature),
                        lower_order(window.order, input.layout, signature),
                        layout.take(input.layout, wanted),
                        {}};
  signature += sign(spec.carried);
  std::vector<std::string> results;
  for (const op::Window::Clause& clause : window.clauses) {
    if (!is_used(clause)) continue;
    eval::WindowClauseSpec& lowered =
        spec.clauses.emplace_back(lower_frame(clause, input.layout, signature));
    for (const op::Call& call : clause.calls) {
      if (!is_wanted(call)) continue;
      const auto* function = NODE_AS(WindowFunc, input.layout.to_registers(call.function));
      const bool is_limited = window.rank_limit && window.rank_limit->first == call.result;
      lowered.calls.push_back(
          {function, registers_of(function->args), register_of(function->aggfilter),
           is_limited ? std::optional(window.rank_limit->second) : std::nullopt});
      layout.append(call.result);
      signature += serialize(function) + sign(lowered.calls.back().rank_limit);
      results.push_back(names_.of(call.result));
    }
  }
  return {
      assembler_.add(
          eval::make_window(input.source, spec), signature,
          join_text(results) + with_prefix(" ", describe(window.partition, window.order)), true),
      layout};
}

}  // namespace live_views::plan
