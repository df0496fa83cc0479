#include "worker/view/load_plan.hpp"

#include "engine/join/join.hpp"
#include "engine/union.hpp"
#include "eval/expand.hpp"
#include "eval/map.hpp"
#include "plan/index_arrangement.hpp"
#include "plan/leading_rows.hpp"
#include "worker/view/result.hpp"

namespace live_views::worker {
namespace {

using Consumers = std::vector<const engine::Operator*>;

template <class Kind>
bool is_a(const engine::Operator* node) {
  return dynamic_cast<const Kind*>(node) != nullptr;
}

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
Consumers readers_of(const OperatorList& operators, const plan::TableSource& source) {
  Consumers readers;
  for (const engine::Operator* node : consumers_of(operators, source)) {
    const bool selects =
        is_a<eval::Map>(node) || (is_a<engine::Union>(node) && node->inputs().size() == 1);
    const Consumers next = selects ? consumers_of(operators, *node) : Consumers{node};
    readers.insert(readers.end(), next.begin(), next.end());
  }
  return readers;
}

/// The change of its output follows from the change of one input, and the others as they are.
bool is_stateless(const engine::Operator* node) {
  return is_a<plan::TableSource>(node) || is_a<eval::Map>(node) || is_a<engine::Union>(node) ||
         is_a<eval::Expand>(node) || is_a<plan::IndexArrangement>(node) ||
         is_a<engine::Join>(node) || is_a<Result>(node);
}

}  // namespace

bool is_read_from_index(const OperatorList& operators, const plan::TableSource& source) {
  return std::ranges::all_of(readers_of(operators, source), [](const engine::Operator* node) {
    const auto* leading = dynamic_cast<const plan::LeadingRows*>(node);
    return leading != nullptr && leading->loads_itself();
  });
}

bool is_only_looked_up(const OperatorList& operators, const plan::TableSource& source) {
  const Consumers readers = readers_of(operators, source);
  if (readers.size() != 1) return false;
  const auto* lookup = dynamic_cast<const plan::IndexArrangement*>(readers.front());
  if (lookup == nullptr || !lookup->is_plain_lookup()) return false;
  const Consumers joins = consumers_of(operators, *lookup);
  if (joins.size() != 1 || !is_a<engine::Join>(joins.front())) return false;
  // Rows of any other source would reach the join before the table counts as loaded.
  return std::ranges::all_of(joins.front()->inputs(), [](const engine::OperatorPtr& side) {
    return std::ranges::all_of(engine::operators_under(side), [](const engine::OperatorPtr& node) {
      return !node->inputs().empty() || is_a<plan::TableSource>(node.get());
    });
  });
}

bool leaves_no_state(const OperatorList& operators, const plan::TableSource& source) {
  return std::ranges::all_of(operators, [&](const engine::OperatorPtr& node) {
    return is_stateless(node.get()) || (is_a<engine::MemoryArrangement>(node.get()) &&
                                        std::ranges::count(engine::operators_under(node), &source,
                                                           &engine::OperatorPtr::get) == 0);
  });
}

}  // namespace live_views::worker
