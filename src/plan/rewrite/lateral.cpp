#include "plan/rewrite/lateral.hpp"

#include "plan/rewrite/decorrelate.hpp"
#include "plan/rewrite/failures.hpp"

namespace live_views::plan {
namespace {

/// For an inner join of which exactly one side reads `outer`, that side.
std::optional<std::size_t> only_dependent_side(const Relation& node, const ColumnSet& outer) {
  const auto* inner = node.as<op::Join>();
  if (inner == nullptr || inner->kind != JoinKind::inner) return std::nullopt;
  const bool left = overlaps(node.inputs[0]->free, outer);
  const bool right = overlaps(node.inputs[1]->free, outer);
  return left == right ? std::nullopt : std::optional<std::size_t>(left ? 0 : 1);
}

RelationPtr with_input(const Relation& node, std::size_t index, RelationPtr input) {
  std::vector<RelationPtr> inputs = node.inputs;
  inputs[index] = std::move(input);
  return make_relation(node.operation, std::move(inputs));
}

/// The relation without the conditions that read `outer`, which are appended to `lifted`. It still
/// reads `outer` if something else does, or if a condition lies too deep.
RelationPtr lift_conditions(const RelationPtr& node, const ColumnSet& outer, Expressions& lifted) {
  if (!overlaps(node->free, outer)) return node;
  if (const auto* own = node->as<op::Filter>()) {
    RelationPtr input = lift_conditions(node->inputs[0], outer, lifted);
    for (Node* condition : own->conditions) {
      if (overlaps(columns_in(condition), outer) || (!lifted.empty() && may_fail(condition))) {
        lifted.push_back(condition);
      } else {
        input = filter(input, {condition});
      }
    }
    return input;
  }
  if (may_fail_itself(*node)) return node;
  const std::optional<std::size_t> side =
      node->as<op::Extend>() != nullptr ? 0 : only_dependent_side(*node, outer);
  return side ? with_input(*node, *side, lift_conditions(node->inputs[*side], outer, lifted))
              : node;
}

/// The inner join, made by stacking as much of `right` as works row by row on top of `left`. A
/// lateral function call then needs no state.
RelationPtr graft(const RelationPtr& left, RelationPtr right) {
  if (overlaps(right->free, left->columns)) {
    if (const auto* own = right->as<op::Filter>()) {
      return filter(graft(left, right->inputs[0]), own->conditions);
    }
    const bool by_row = right->as<op::Extend>() != nullptr || right->as<op::Expand>() != nullptr;
    if (const auto side = by_row ? 0 : only_dependent_side(*right, left->columns)) {
      return with_input(*right, *side, graft(left, right->inputs[*side]));
    }
  }
  std::vector<JoinKey> keys = tag_by_outer(left, right);
  return join(left, right, {JoinKind::inner, std::move(keys)});
}

op::Join detach_with(const RelationPtr& left, RelationPtr& right, op::Join operation) {
  op::Join link = detach(left, right);
  operation.keys.insert(operation.keys.end(), link.keys.begin(), link.keys.end());
  operation.conditions.insert(operation.conditions.begin(), link.conditions.begin(),
                              link.conditions.end());
  return operation;
}

}  // namespace

op::Join detach(const RelationPtr& left, RelationPtr& right) {
  op::Join link{JoinKind::inner};
  RelationPtr lifted = lift_conditions(right, left->columns, link.conditions);
  if (overlaps(lifted->free, left->columns)) return {JoinKind::inner, tag_by_outer(left, right)};
  right = std::move(lifted);
  return link;
}

RelationPtr lateral_join(const RelationPtr& left, RelationPtr right, const op::Join& operation) {
  if (operation.kind == JoinKind::inner && overlaps(right->free, left->columns)) {
    return filter(graft(left, std::move(right)), operation.conditions);
  }
  op::Join detached = detach_with(left, right, operation);
  return join(left, right, std::move(detached));
}

RelationPtr lateral_left_join(const RelationPtr& left, RelationPtr right,
                              const Expressions& conditions) {
  op::Join detached = detach_with(left, right, {JoinKind::inner, {}, conditions});
  return left_join(left, right, std::move(detached));
}

}  // namespace live_views::plan
