#include "engine/shared_operators.hpp"

#include <typeinfo>

namespace live_views::engine {

std::string identity(const Operator& node) {
  const auto address = [](const void* pointer) {
    return ' ' + std::to_string(reinterpret_cast<std::uintptr_t>(pointer));
  };
  std::string key = typeid(node).name() + address(node.label().context.get());
  for (const OperatorPtr& input : node.inputs()) key += address(input.get());
  return key + ':' + node.label().signature;
}

void SharedOperators::merge(const OperatorPtr& root) {
  if (operators_.size() >= sweep_at_) {
    std::erase_if(operators_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * operators_.size();
  }
  std::unordered_map<const Operator*, OperatorPtr> shared;
  for (const OperatorPtr& node : operators_under(root)) {
    for (std::size_t index = 0; index < node->inputs_.size(); ++index) {
      node->replace_input(index, shared.at(node->inputs_[index].get()));
    }
    shared.emplace(node.get(), node == root ? node : intern(node));
  }
}

OperatorPtr SharedOperators::intern(const OperatorPtr& node) {
  if (node->label().signature.empty()) return node;
  std::weak_ptr<Operator>& known = operators_[identity(*node)];
  if (OperatorPtr twin = known.lock(); twin && !twin->failure()) return twin;
  known = node;
  return node;
}

}  // namespace live_views::engine
