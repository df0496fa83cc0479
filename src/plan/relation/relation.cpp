#include "plan/relation/relation.hpp"

#include <unordered_map>

namespace live_views::plan {
namespace {

void add_keys(ColumnSet& target, const auto& parts) {
  for (const auto& part : parts) target.insert(part.column);
}

void add_pairs(ColumnSet& target, const auto& pairs) {
  for (const auto& pair : pairs) target.insert({pair.left, pair.right});
}

void add_results(ColumnSet& target, const std::vector<op::Call>& calls) {
  for (const op::Call& call : calls) target.insert(call.result);
}

/// Adds the columns that an operation itself produces.
struct Produced {
  ColumnSet& columns;

  void operator()(const op::Clock& clock) const { columns.insert(clock.now); }
  void operator()(const op::Table& table) const {
    for (const auto& entry : table.columns) columns.insert(entry.second);
  }
  void operator()(const op::Extend& extend) const { add_keys(columns, extend.assignments); }
  void operator()(const op::Expand& expand) const {
    add_keys(columns, expand.outputs);
    columns.insert(expand.position);
  }
  void operator()(const op::Union& all) const { add_all(columns, all.outputs); }
  void operator()(const op::Join& join) const {
    if (join.kind == op::Join::Kind::mark) columns.insert(join.mark);
  }
  void operator()(const op::Threshold& threshold) const {
    if (threshold.mark) columns.insert(*threshold.mark);
  }
  void operator()(const op::Aggregate& aggregate) const {
    add_keys(columns, aggregate.key);
    add_all(columns, aggregate.carried);
    add_results(columns, aggregate.calls);
  }
  void operator()(const op::SetOperation& set) const { add_keys(columns, set.key); }
  void operator()(const op::Window& window) const {
    for (const auto& clause : window.clauses) add_results(columns, clause.calls);
  }
  void operator()(const op::Recursion& recursion) const {
    add_keys(columns, recursion.columns);
    columns.insert(recursion.depth);
  }
  void operator()(const op::WorkingTable& table) const { add_all(columns, table.columns); }
  void operator()(const auto& /*other*/) const {}
};

/// Adds the columns that an operation itself reads.
struct Read {
  const ColumnSet& wanted;
  ColumnSet& columns;

  void add(const void* expression) const { add_all(columns, columns_in(expression)); }
  void add(const std::optional<Column>& column) const {
    if (column) columns.insert(*column);
  }
  void add(const std::vector<op::Call>& calls) const {
    for (const op::Call& call : calls) {
      if (!wanted.contains(call.result)) continue;
      add(call.function);
      add_all(columns, call.required_arguments);
    }
  }

  void operator()(const op::Filter& filter) const { add(make_list(filter.conditions)); }
  void operator()(const op::Extend& extend) const {
    for (const auto& [column, value] : extend.assignments) {
      if (wanted.contains(column)) add(value);
    }
  }
  void operator()(const op::Expand& expand) const { add(expand.source); }
  void operator()(const op::Union& all) const {
    for (std::size_t index = 0; index < all.outputs.size(); ++index) {
      if (!wanted.contains(all.outputs[index])) continue;
      for (const auto& branch : all.branches) add(branch[index]);
    }
  }
  void operator()(const op::Join& join) const {
    add_pairs(columns, join.keys);
    add_pairs(columns, join.bounds);
    add(make_list(join.conditions));
  }
  void operator()(const op::Threshold& threshold) const {
    add_pairs(columns, threshold.keys);
    columns.insert({threshold.test.left, threshold.test.right});
    add(threshold.horizon);
  }
  void operator()(const op::Aggregate& aggregate) const {
    add_keys(columns, aggregate.key);
    for (const Column column : aggregate.carried) {
      if (wanted.contains(column)) columns.insert(column);
    }
    add(aggregate.calls);
    add_all(columns, aggregate.required_key);
  }
  void operator()(const op::SetOperation& set) const {
    add_keys(columns, set.key);
    add_all(columns, set.right);
  }
  void operator()(const op::TopK& top) const {
    add_keys(columns, top.group);
    add_keys(columns, top.order);
    add_keys(columns, top.ties);
    add(top.limit);
    add(top.offset);
  }
  void operator()(const op::Window& window) const {
    add_keys(columns, window.partition);
    add_keys(columns, window.order);
    for (const op::Window::Clause& clause : window.clauses) {
      add(clause.start_offset);
      add(clause.end_offset);
      add(clause.calls);
    }
  }
  void operator()(const op::Recursion& recursion) const {
    add_keys(columns, recursion.columns);
    add_all(columns, recursion.derived);
  }
  void operator()(const op::WorkingTable& table) const {
    columns.insert(table.loop);
    for (const auto& entry : table.supplies) columns.insert(entry.first);
  }
  void operator()(const auto& /*other*/) const {}
};

template <class... T>
bool is_one_of(const Operation& operation) {
  return (std::holds_alternative<T>(operation) || ...);
}

/// How many of its first inputs an operation passes all columns of.
std::size_t inputs_passed_on(const Operation& operation) {
  if (const auto* join = std::get_if<op::Join>(&operation)) {
    return join->kind == op::Join::Kind::inner ? 2 : 1;
  }
  const bool passes_first =
      is_one_of<op::Filter, op::Extend, op::Expand, op::Threshold, op::TopK, op::Window>(operation);
  return passes_first ? 1 : 0;
}

}  // namespace

bool decides(const Grouping& key, const SortBy& order) {
  const Oid equality =
      pg::call([&] { return get_equality_op_for_ordering_op(order.ordering, nullptr); });
  return std::ranges::count(key, GroupBy{order.column, equality, order.collation}) > 0;
}

ColumnSet columns_read(const Operation& operation, const ColumnSet& wanted) {
  ColumnSet columns;
  if (inputs_passed_on(operation) > 0) {
    ColumnSet produced;
    std::visit(Produced{produced}, operation);
    columns = difference(wanted, produced);
  }
  std::visit(Read{wanted, columns}, operation);
  return columns;
}

RelationPtr make_relation(Operation operation, std::vector<RelationPtr> inputs) {
  Relation relation{std::move(operation), std::move(inputs), {}, {}};
  for (std::size_t index = 0; index < inputs_passed_on(relation.operation); ++index) {
    add_all(relation.columns, relation.inputs[index]->columns);
  }
  std::visit(Produced{relation.columns}, relation.operation);
  std::visit(Read{relation.columns, relation.free}, relation.operation);
  for (const RelationPtr& input : relation.inputs) {
    relation.free = difference(relation.free, input->columns);
  }
  for (const RelationPtr& input : relation.inputs) add_all(relation.free, input->free);
  if (const auto* recursion = relation.as<op::Recursion>()) relation.free.erase(recursion->loop);
  return std::make_shared<const Relation>(std::move(relation));
}

RelationPtr transform(const RelationPtr& root,
                      const std::function<RelationPtr(const RelationPtr&)>& change) {
  std::unordered_map<RelationPtr, RelationPtr> done;
  const auto rebuild = [&](const auto& self, const RelationPtr& node) -> RelationPtr {
    if (const auto found = done.find(node); found != done.end()) return found->second;
    pg::call([] { check_stack_depth(); });
    std::vector<RelationPtr> inputs;
    for (const RelationPtr& input : node->inputs) inputs.push_back(self(self, input));
    const bool same = inputs == node->inputs;
    return done[node] = change(same ? node : make_relation(node->operation, std::move(inputs)));
  };
  return rebuild(rebuild, root);
}

}  // namespace live_views::plan
