#include "plan/relation/algebra.hpp"

namespace live_views::plan {

namespace {

/// The relation with the condition added to the inner join that it ends in, filters aside, if the
/// condition reads both sides of that join. Otherwise null.
RelationPtr merge_into_join(const Relation& input, Node* condition) {
  if (input.as<op::Filter>() != nullptr) {
    // Only an equality overtakes a filter: it can be the key that saves a cross join.
    const auto comparison = eval::Comparison::of(NODE_AS(OpExpr, condition));
    if (!comparison || comparison->comparator != engine::Comparator::equal) return nullptr;
    const RelationPtr merged = merge_into_join(*input.inputs[0], condition);
    return merged ? make_relation(input.operation, {merged}) : nullptr;
  }
  const auto* inner = input.as<op::Join>();
  if (inner == nullptr || inner->kind != JoinKind::inner) return nullptr;
  const ColumnSet read = columns_in(condition);
  const auto is_read = [&](const RelationPtr& side) { return overlaps(read, side->columns); };
  if (!std::ranges::all_of(input.inputs, is_read)) return nullptr;
  op::Join merged = *inner;
  merged.conditions.push_back(condition);
  return make_relation(std::move(merged), input.inputs);
}

bool is_renaming(const Relation& relation) {
  return relation.as<op::Union>() != nullptr && relation.inputs.size() == 1;
}

}  // namespace

RelationPtr filter(RelationPtr input, const Expressions& conditions) {
  for (Node* condition : conditions) {
    const RelationPtr merged = merge_into_join(*input, condition);
    input = merged ? merged : make_relation(op::Filter{{condition}}, {input});
  }
  return input;
}

Column extend(RelationPtr& relation, Node* value) {
  const Column column = Column::fresh_for(value);
  relation = make_relation(op::Extend{{{column, value}}}, {relation});
  return column;
}

Column compute(RelationPtr& relation, Node* value) {
  const std::optional<Column> named = as_column(value);
  if (!named || !relation->columns.contains(*named)) return extend(relation, value);
  Column column = Column::fresh_for(value);
  column.id = named->id;
  return column;
}

Columns rename(RelationPtr& relation, const Columns& columns) {
  Columns renamed;
  for (const Column column : columns) renamed.push_back(column.twin());
  relation = make_relation(op::Union{renamed, {{columns.begin(), columns.end()}}}, {relation});
  return renamed;
}

RelationPtr union_by_name(std::vector<RelationPtr> inputs) {
  ColumnSet columns;
  for (const RelationPtr& input : inputs) add_all(columns, input->columns);
  op::Union all{{columns.begin(), columns.end()}, {}};
  for (const RelationPtr& input : inputs) {
    auto& branch = all.branches.emplace_back();
    for (const Column column : columns) {
      branch.push_back(input->columns.contains(column) ? std::optional(column) : std::nullopt);
    }
  }
  return make_relation(std::move(all), std::move(inputs));
}

void extend_where(RelationPtr& relation, Node* guard,
                  const std::function<void(RelationPtr&)>& add) {
  if (guard == nullptr || has_placeholder(guard)) return add(relation);
  Node* passes = extend(relation, is_true(guard)).reference();
  RelationPtr chosen = filter(relation, {passes});
  add(chosen);
  relation = union_by_name({chosen, filter(relation, {negation(passes)})});
}

RelationPtr join(RelationPtr left, RelationPtr right, op::Join operation) {
  if (operation.kind == JoinKind::inner) {
    if (left->as<op::Unit>() != nullptr) return filter(std::move(right), operation.conditions);
    if (right->as<op::Unit>() != nullptr) return filter(std::move(left), operation.conditions);
  }
  return make_relation(std::move(operation), {std::move(left), std::move(right)});
}

RelationPtr left_join(const RelationPtr& left, const RelationPtr& right, op::Join operation) {
  operation.kind = JoinKind::inner;
  RelationPtr matched = join(left, right, operation);
  operation.kind = JoinKind::anti;
  return union_by_name({std::move(matched), join(left, right, std::move(operation))});
}

bool has_one_row(const Relation& relation) {
  if (const auto* aggregate = relation.as<op::Aggregate>()) {
    return aggregate->key.empty() && relation.inputs.size() == 2;
  }
  const auto* inner = relation.as<op::Join>();
  const bool multiplies = inner != nullptr && inner->kind == JoinKind::inner &&
                          inner->keys.empty() && inner->conditions.empty();
  const bool keeps_count = relation.as<op::Unit>() != nullptr ||
                           relation.as<op::Clock>() != nullptr ||
                           relation.as<op::Extend>() != nullptr || is_renaming(relation);
  return (multiplies || keeps_count) &&
         std::ranges::all_of(relation.inputs,
                             [](const RelationPtr& input) { return has_one_row(*input); });
}

bool is_constant(const Relation& relation) {
  const bool by_row = relation.as<op::Filter>() != nullptr ||
                      relation.as<op::Extend>() != nullptr ||
                      relation.as<op::Expand>() != nullptr || relation.as<op::Union>() != nullptr;
  return (by_row || relation.as<op::Unit>() != nullptr) &&
         std::ranges::all_of(relation.inputs,
                             [](const RelationPtr& input) { return is_constant(*input); });
}

bool has_at_most_one_row(const Relation& relation) {
  if (const auto* top = relation.as<op::TopK>()) {
    if (top->group.empty() && top->ties.empty() && as_integer(top->limit) == 1) return true;
  } else if (relation.as<op::Filter>() == nullptr && relation.as<op::Extend>() == nullptr &&
             !is_renaming(relation)) {
    return has_one_row(relation);
  }
  return has_at_most_one_row(*relation.inputs[0]);
}

}  // namespace live_views::plan
