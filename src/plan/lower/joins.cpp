#include <array>

#include "engine/join/join.hpp"
#include "engine/join/match.hpp"
#include "plan/lower/lowering.hpp"
#include "plan/relation/algebra.hpp"

namespace live_views::plan {
namespace {

using engine::Comparator;

engine::IndexSpec index_spec(const op::Join& join, const Layout& layout, bool is_left,
                             std::string& signature) {
  engine::IndexSpec spec;
  for (const JoinKey& key : join.keys) {
    spec.key.push_back({layout.at(is_left ? key.left : key.right), key.matches_null});
    signature += sign(spec.key.back().column, key.matches_null);
  }
  signature += '|';
  for (const JoinBound& bound : join.bounds) {
    const eval::Comparison test = is_left ? bound.comparison : bound.comparison.commuted();
    const bool strict =
        test.comparator == Comparator::less || test.comparator == Comparator::greater;
    // One object tells the index that both bounds sort alike.
    const eval::Comparison& first = join.bounds.front().comparison;
    const bool sorts_as_first = !spec.bounds.empty() && first.family == test.family &&
                                first.collation == test.collation &&
                                (is_left ? first.left_type : first.right_type) == test.left_type;
    spec.bounds.push_back(
        {layout.at(is_left ? bound.left : bound.right), test.comparator > Comparator::equal, strict,
         sorts_as_first ? spec.bounds.front().order : test.left_order(), test.cross_order()});
    signature += sign(spec.bounds.back().column) + test.signature() + ';';
  }
  return spec;
}

/// Null where there is none.
std::unique_ptr<engine::Condition> make_condition(const Expressions& conditions, Layout both,
                                                  const Layout& right, std::string& signature) {
  if (conditions.empty()) return nullptr;
  for (const auto& [column, position] : right.positions)
    both.positions[column] = both.width + position;
  std::vector<eval::Instruction> instructions;
  for (Node* condition : conditions) {
    instructions.push_back({both.to_registers(condition), true});
    signature += serialize(instructions.back().expression);
  }
  return std::make_unique<eval::Program>(both.width + right.width, instructions);
}

bool only_counts_keys(const op::Join& join) {
  return join.kind != JoinKind::inner && join.bounds.empty() && join.conditions.empty();
}

engine::MatchKind match_kind(JoinKind kind) {
  if (kind == JoinKind::mark) return engine::MatchKind::mark;
  return kind == JoinKind::semi ? engine::MatchKind::semi : engine::MatchKind::anti;
}

}  // namespace

std::string Lowering::describe(const std::vector<JoinKey>& keys,
                               const std::vector<JoinBound>& bounds,
                               const Expressions& conditions) const {
  constexpr std::array kSymbols = {" < ", " <= ", " = ", " >= ", " > ", " <> "};
  std::vector<std::string> parts;
  parts.reserve(keys.size() + bounds.size() + conditions.size());
  for (const JoinKey& key : keys)
    parts.push_back(names_.of(key.left) + " = " + names_.of(key.right));
  for (const auto& [left, right, comparison] : bounds) {
    parts.push_back(names_.of(left) + kSymbols.at(static_cast<std::size_t>(comparison.comparator)) +
                    names_.of(right));
  }
  for (const Node* condition : conditions) parts.push_back(names_.of(condition));
  return join_text(parts, " AND ");
}

engine::ArrangementPtr Lowering::arrange(const Relation& node, const Stream& side, bool is_left) {
  const op::Join& join = *node.as<op::Join>();
  std::string signature;
  const engine::IndexSpec spec = index_spec(join, side.layout, is_left, signature);
  std::vector<std::string> names;
  for (const JoinKey& key : join.keys) names.push_back(names_.of(is_left ? key.left : key.right));
  for (const JoinBound& bound : join.bounds) {
    names.push_back(names_.of(is_left ? bound.left : bound.right));
  }
  std::string detail = join_text(names);
  engine::OperatorPtr arrangement;
  const bool counts_partners = join.kind != JoinKind::inner && !only_counts_keys(join);
  const bool passes = !counts_partners && is_constant(*node.inputs[is_left ? 1 : 0]);
  if (passes) {
    arrangement = std::make_shared<engine::PassingArrangement>(side.source, spec);
  } else {
    arrangement = arrange_table(node, side, is_left, spec, detail);
  }
  const bool evaluates = !join.bounds.empty() || (arrangement && !passes);
  if (!arrangement) arrangement = std::make_shared<engine::MemoryArrangement>(side.source, spec);
  return std::static_pointer_cast<engine::Arrangement>(
      assembler_.add(arrangement, signature, detail, evaluates));
}

Stream Lowering::build(const op::Join& join, const Relation& node) {
  const bool is_inner = join.kind == JoinKind::inner;
  const Stream left = input_of(node, 0, true);
  const Stream right = input_of(node, 1, !only_counts_keys(join));
  const engine::ArrangementPtr left_rows = arrange(node, left, true);

  Layout layout;
  const engine::Columns passed = layout.take(left.layout, demand(node).wanted);
  if (join.kind == JoinKind::mark) layout.append(join.mark);
  std::string signature = sign(passed, static_cast<int>(join.kind));
  auto condition = make_condition(join.conditions, left.layout, right.layout, signature);
  engine::OperatorPtr joined;
  if (is_inner) {
    const engine::Columns from_right = layout.take(right.layout, demand(node).wanted);
    signature += sign(from_right);
    joined = std::make_shared<engine::Join>(left_rows, arrange(node, right, false), passed,
                                            from_right, std::move(condition));
  } else if (only_counts_keys(join)) {
    joined = std::make_shared<engine::KeyMatch>(left_rows, right.source,
                                                index_spec(join, right.layout, false, signature),
                                                match_kind(join.kind), passed);
  } else {
    joined = std::make_shared<engine::CountingMatch>(left_rows, arrange(node, right, false),
                                                     match_kind(join.kind), passed,
                                                     std::move(condition));
  }
  const auto calls_server = [](const engine::OperatorPtr& side) {
    return side->is_arrangement() && side->label().context;
  };
  const bool evaluates =
      !join.conditions.empty() || std::ranges::any_of(joined->inputs(), calls_server);
  return {assembler_.add(joined, signature, describe(join.keys, join.bounds, join.conditions),
                         evaluates),
          layout};
}

Stream Lowering::build(const op::Threshold& threshold, const Relation& node) {
  const Stream rows = input_of(node, 0, true);
  const eval::Comparison& comparison = threshold.test.comparison;
  Layout layout;
  engine::ThresholdSpec spec{{},
                             rows.layout.at(threshold.test.left),
                             comparison.comparator,
                             comparison.left_order(),
                             comparison.cross_order(),
                             layout.take(rows.layout, demand(node).wanted),
                             threshold.mark.has_value(),
                             threshold.horizon && threshold.keys.empty()};
  if (threshold.mark) layout.append(*threshold.mark);
  Columns bound_columns;
  for (const JoinKey& key : threshold.keys) {
    spec.key.push_back(rows.layout.at(key.left));
    bound_columns.push_back(key.right);
  }
  bound_columns.push_back(threshold.test.right);
  if (spec.expires) bound_columns.push_back(*threshold.horizon);
  const engine::OperatorPtr bounds = assembler_.exact(lower(node.inputs[1]), bound_columns);
  const std::string signature =
      sign(spec.key, spec.value, spec.columns, spec.marks, spec.expires) + comparison.signature();
  return {assembler_.add(std::make_shared<engine::Threshold>(rows.source, bounds, spec), signature,
                         describe(threshold.keys, {threshold.test}, {}), true),
          layout};
}

}  // namespace live_views::plan
