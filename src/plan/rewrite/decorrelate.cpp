#include "plan/rewrite/decorrelate.hpp"

#include <unordered_map>

#include "plan/rewrite/failures.hpp"

namespace live_views::plan {
namespace {

ColumnSet tagged_parameters(const Tagged& tagged) {
  ColumnSet parameters;
  for (const auto& entry : tagged.tags) parameters.insert(entry.first);
  return parameters;
}

bool has_tags(const Tagged& tagged, const ColumnSet& parameters) {
  return difference(parameters, tagged_parameters(tagged)).empty();
}

void add_common_tags(std::vector<JoinKey>& keys, const Tagged& left, const Tagged& right) {
  for (const auto& [parameter, tag] : left.tags) {
    if (right.tags.contains(parameter)) keys.push_back({tag, right.tags.at(parameter)});
  }
}

void group_by_tags(Grouping& grouping, const Tagged& input) {
  for (const auto& entry : input.tags) grouping.push_back({entry.second});
}

void append_tags(Columns& columns, const Tagged& input) {
  for (const auto& entry : input.tags) columns.push_back(entry.second);
}

Expressions substitute_all(const Expressions& expressions, const Tagged& input) {
  Expressions substituted;
  for (Node* expression : expressions) substituted.push_back(substitute(expression, input.tags));
  return substituted;
}

/// The operation on top of the input, whose tags it keeps.
Tagged stacked(Operation operation, Tagged input, RelationPtr second = nullptr) {
  std::vector<RelationPtr> inputs{input.relation};
  if (second) inputs.push_back(std::move(second));
  input.relation = make_relation(std::move(operation), std::move(inputs));
  return input;
}

/// Pushes the domain down until it reaches relations that do not depend on it, or an equality that
/// supplies the parameter instead.
class Decorrelator {
 public:
  Decorrelator(ColumnSet parameters, Domain domain)
      : parameters_(std::move(parameters)), domain_(std::move(domain)) {}

  /// With tags for at least `wanted`.
  Tagged push(const RelationPtr& node, const ColumnSet& wanted = {}) {
    if (!overlaps(node->free, parameters_)) return cover({node}, wanted);
    if (!done_.contains(node)) {
      pg::call([] { check_stack_depth(); });
      Tagged result = std::visit([&](const auto& operation) { return push_into(operation, *node); },
                                 node->operation);
      done_.emplace(node, std::move(result));
    }
    return cover(done_.at(node), wanted);
  }

 private:
  ColumnSet parameters_of(const Relation& node) const {
    return intersection(node.free, parameters_);
  }
  ColumnSet parameters_in(const void* expression) const {
    return intersection(columns_in(expression), parameters_);
  }

  /// Joins with the domain, if tags are missing.
  Tagged cover(Tagged input, ColumnSet wanted) const {
    if (has_tags(input, wanted)) return input;
    add_all(wanted, tagged_parameters(input));
    Tagged values = domain_(wanted);
    op::Join operation{JoinKind::inner};
    add_common_tags(operation.keys, values, input);
    return {join(values.relation, input.relation, std::move(operation)), values.tags};
  }

  /// Leaves only the rows whose tags are in the domain.
  Tagged asked_for(Tagged input) const {
    if (!input.has_other_tags) return input;
    const Tagged values = domain_(tagged_parameters(input));
    op::Join operation{JoinKind::semi};
    add_common_tags(operation.keys, input, values);
    return {join(input.relation, values.relation, std::move(operation)), input.tags};
  }

  /// For a node that computes something from each row.
  Tagged input_to_evaluate(const Relation& node) {
    const Tagged input = push(node.inputs[0], parameters_of(node));
    return may_fail_itself(node) ? asked_for(input) : input;
  }

  void apply_condition(Tagged& input, Node* condition) const {
    if (may_fail(condition)) input = asked_for(input);
    input.relation = filter(input.relation, {substitute(condition, input.tags)});
  }

  /// Takes `expression = parameter` as the parameter's definition. A new outer value then finds
  /// its rows ready, instead of having them computed.
  bool define_parameter(Node* condition, Tagged& input) const {
    const auto* equality = NODE_AS(OpExpr, condition);
    if (!eval::is_identity(equality)) return false;
    for (const int side : {0, 1}) {
      const std::optional<Column> parameter = as_column(operand(equality, side));
      if (!parameter || !parameters_.contains(*parameter) || input.tags.contains(*parameter)) {
        continue;
      }
      Node* value = operand(equality, 1 - side);
      if (!parameters_in(value).empty()) continue;
      Column tag = extend(input.relation, value);
      input.relation = filter(input.relation, {negation(is_null(tag.reference()))});
      tag.type = parameter->type;
      input.tags.emplace(*parameter, tag);
      input.has_other_tags = true;
      return true;
    }
    return false;
  }

  Tagged push_into(const op::Filter& /*first*/, const Relation& node) {
    // Conditions in a row are weighed together, since a later one may define a parameter.
    Expressions conditions;
    const Relation* lowest = &node;
    for (const Relation* next = &node;
         next->as<op::Filter>() != nullptr && overlaps(next->free, parameters_);
         next = next->inputs[0].get()) {
      const Expressions& own = next->as<op::Filter>()->conditions;
      conditions.insert(conditions.begin(), own.begin(), own.end());
      lowest = next;
    }
    Tagged input = push(lowest->inputs[0]);
    Expressions waiting;
    for (Node* condition : conditions) {
      if (has_tags(input, parameters_in(condition)) && (waiting.empty() || !may_fail(condition))) {
        apply_condition(input, condition);
      } else if (!define_parameter(condition, input)) {
        waiting.push_back(condition);
      }
    }
    input = cover(input, parameters_of(node));
    for (Node* condition : waiting) apply_condition(input, condition);
    return input;
  }

  Tagged push_into(op::Extend operation, const Relation& node) {
    const Tagged input = input_to_evaluate(node);
    for (Assignment& each : operation.assignments) each.value = substitute(each.value, input.tags);
    return stacked(std::move(operation), input);
  }

  Tagged push_into(op::Expand operation, const Relation& node) {
    const Tagged input = input_to_evaluate(node);
    operation.source = substitute(operation.source, input.tags);
    return stacked(std::move(operation), input);
  }

  Tagged push_into(op::Union operation, const Relation& node) {
    const ColumnSet wanted = parameters_of(node);
    std::vector<RelationPtr> inputs;
    bool has_other_tags = false;
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      const Tagged input = push(node.inputs[index], wanted);
      inputs.push_back(input.relation);
      has_other_tags = has_other_tags || input.has_other_tags;
      for (const auto& entry : input.tags) operation.branches[index].emplace_back(entry.second);
    }
    ColumnMap<Column> tags;
    for (const Column parameter : wanted) {
      tags.emplace(parameter, operation.outputs.emplace_back(parameter.twin()));
    }
    return {make_relation(std::move(operation), std::move(inputs)), tags, has_other_tags};
  }

  Tagged push_into(op::Join operation, const Relation& node) {
    const ColumnSet wanted = parameters_of(node);
    Tagged left = push(node.inputs[0]);
    Tagged right = push(node.inputs[1]);
    // One side carries every tag, so that values that never occur together are not paired.
    const bool on_right = operation.kind == JoinKind::inner && right.tags.size() > left.tags.size();
    Tagged& carrier = on_right ? right : left;
    carrier = cover(carrier, wanted);
    if (may_fail_itself(node)) carrier = asked_for(carrier);
    add_common_tags(operation.keys, left, right);
    operation.conditions = substitute_all(operation.conditions, carrier);
    return {join(left.relation, right.relation, std::move(operation)), carrier.tags,
            carrier.has_other_tags};
  }

  Tagged push_into(op::Threshold operation, const Relation& node) {
    const Tagged rows = push(node.inputs[0], parameters_of(node));
    const Tagged bounds = push(node.inputs[1]);
    add_common_tags(operation.keys, rows, bounds);
    return stacked(std::move(operation), rows, bounds.relation);
  }

  Tagged push_into(op::Aggregate operation, const Relation& node) {
    const Tagged input = push(node.inputs[0], parameters_of(node));
    group_by_tags(operation.key, input);
    if (node.inputs.size() == 1) return stacked(std::move(operation), input);
    const Tagged required = push(node.inputs[1], parameters_of(node));
    append_tags(operation.required_key, required);
    return stacked(std::move(operation), input, required.relation);
  }

  Tagged push_into(op::SetOperation operation, const Relation& node) {
    const Tagged left = push(node.inputs[0], parameters_of(node));
    const Tagged right = push(node.inputs[1], parameters_of(node));
    group_by_tags(operation.key, left);
    append_tags(operation.right, right);
    return stacked(std::move(operation), left, right.relation);
  }

  Tagged push_into(op::TopK operation, const Relation& node) {
    const Tagged input = push(node.inputs[0]);
    group_by_tags(operation.group, input);
    return stacked(std::move(operation), input);
  }

  Tagged push_into(op::Window operation, const Relation& node) {
    const Tagged input = push(node.inputs[0]);
    group_by_tags(operation.partition, input);
    return stacked(std::move(operation), input);
  }

  Tagged push_into(op::Recursion operation, const Relation& node) {
    const ColumnSet wanted = parameters_of(node);
    // Only values that are asked for start a recursion: others could be costly or never end.
    const Tagged seed = asked_for(push(node.inputs[0], wanted));
    const auto widen = [&](const RelationPtr& part) {
      const auto* table = part->as<op::WorkingTable>();
      if (table == nullptr || table->loop != operation.loop) return part;
      op::WorkingTable widened = *table;
      for (const Column parameter : wanted) {
        const Column tag = *widened.columns.insert(widened.columns.end() - 1, parameter.twin());
        widened.supplies.emplace(parameter, tag);
      }
      return make_relation(std::move(widened));
    };
    const Tagged step = push(transform(node.inputs[1], widen), wanted);
    group_by_tags(operation.columns, seed);
    for (const auto& entry : step.tags) {
      operation.derived.insert(operation.derived.end() - 1, entry.second);
    }
    return stacked(std::move(operation), seed, step.relation);
  }

  Tagged push_into(op::WorkingTable operation, const Relation& node) const {
    ColumnMap<Column> tags;
    for (const Column parameter : parameters_of(node)) {
      tags.emplace(parameter, operation.supplies.at(parameter));
      operation.supplies.erase(parameter);
    }
    return {make_relation(std::move(operation)), tags};
  }

  static Tagged push_into(const auto& /*source*/, const Relation& /*node*/) {
    throw std::logic_error("a source cannot read an outer column");
  }

  ColumnSet parameters_;
  Domain domain_;
  std::unordered_map<RelationPtr, Tagged> done_;
};

}  // namespace

Tagged distinct_values(RelationPtr outer, const ColumnSet& columns) {
  op::Aggregate distinct;
  for (const Column column : columns) distinct.key.push_back({column});
  Tagged values{make_relation(std::move(distinct), {std::move(outer)})};
  const Columns renamed = rename(values.relation, {columns.begin(), columns.end()});
  for (std::size_t index = 0; index < renamed.size(); ++index) {
    values.tags.emplace(*columns.nth(index), renamed[index]);
  }
  return values;
}

Tagged decorrelate(const RelationPtr& inner, const ColumnSet& parameters, Domain domain) {
  return Decorrelator(parameters, std::move(domain)).push(inner, parameters);
}

std::vector<JoinKey> tag_by_outer(const RelationPtr& outer, RelationPtr& inner) {
  const Tagged tagged =
      decorrelate(inner, intersection(inner->free, outer->columns),
                  [&](const ColumnSet& wanted) { return distinct_values(outer, wanted); });
  inner = tagged.relation;
  std::vector<JoinKey> keys;
  for (const auto& [parameter, tag] : tagged.tags) keys.push_back({parameter, tag});
  return keys;
}

}  // namespace live_views::plan
