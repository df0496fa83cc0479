#include "worker/view/load_plan.hpp"

namespace live_views::worker {
namespace {

using Consumers = std::vector<const engine::Operator*>;

using Role = engine::Operator::Role;

Consumers consumers_of(const OperatorList& operators, const engine::Operator& producer) {
  Consumers consumers;
  for (const engine::OperatorPtr& node : operators) {
    for (const engine::OperatorPtr& input : node->inputs()) {
      if (input.get() == &producer) consumers.push_back(node.get());
    }
  }
  return consumers;
}

/// The operators that take its rows, filtered and projected or not.
Consumers readers_of(const OperatorList& operators, const scan::TableSource& source) {
  Consumers readers;
  for (const engine::Operator* node : consumers_of(operators, source)) {
    const Consumers next =
        node->role() == Role::selection ? consumers_of(operators, *node) : Consumers{node};
    readers.insert(readers.end(), next.begin(), next.end());
  }
  return readers;
}

}  // namespace

bool is_read_from_index(const OperatorList& operators, const scan::TableSource& source) {
  return std::ranges::all_of(readers_of(operators, source), [](const engine::Operator* node) {
    return node->role() == Role::self_loading;
  });
}

bool is_only_looked_up(const OperatorList& operators, const scan::TableSource& source) {
  const Consumers readers = readers_of(operators, source);
  if (readers.size() != 1 || readers.front()->role() != Role::unique_lookup) return false;
  const Consumers joins = consumers_of(operators, *readers.front());
  if (joins.size() != 1 || joins.front()->role() != Role::join) return false;
  // Rows of any source but a table would reach the join before this one counts as loaded.
  return std::ranges::all_of(joins.front()->inputs(), [](const engine::OperatorPtr& side) {
    return std::ranges::all_of(engine::operators_under(side), [](const engine::OperatorPtr& node) {
      return !node->inputs().empty() || node->role() == Role::stateless;
    });
  });
}

bool leaves_no_state(const OperatorList& operators, const scan::TableSource& source) {
  return std::ranges::all_of(operators, [&](const engine::OperatorPtr& node) {
    if (node->role() == Role::stateful || node->role() == Role::self_loading) return false;
    return node->role() != Role::arrangement ||
           std::ranges::count(engine::operators_under(node), &source, &engine::OperatorPtr::get) ==
               0;
  });
}

}  // namespace live_views::worker
