#include "engine/operator.hpp"

#include <unordered_set>

namespace live_views::engine {
namespace {

void visit(const OperatorPtr& node, std::unordered_set<const Operator*>& seen,
           std::vector<OperatorPtr>& order) {
  if (!seen.insert(node.get()).second) return;
  for (const OperatorPtr& input : node->inputs()) visit(input, seen, order);
  order.push_back(node);
}

}  // namespace

Operator::Operator(std::vector<OperatorPtr> inputs) : inputs_(std::move(inputs)) {
  for (const OperatorPtr& producer : inputs_) {
    depth_ = std::max(depth_, producer->depth_ + 1);
    producer->consumers_.push_back(this);
  }
}

Operator::~Operator() {
  for (const OperatorPtr& producer : inputs_) leave(*producer);
}

void Operator::leave(Operator& producer) {
  producer.consumers_.erase(std::ranges::find(producer.consumers_, this));
}

void Operator::replace_input(std::size_t index, OperatorPtr replacement) {
  replacement->consumers_.push_back(this);
  leave(*inputs_[index]);
  inputs_[index] = std::move(replacement);
}

std::vector<OperatorPtr> operators_under(const OperatorPtr& root) {
  std::unordered_set<const Operator*> seen;
  std::vector<OperatorPtr> order;
  visit(root, seen, order);
  return order;
}

}  // namespace live_views::engine
