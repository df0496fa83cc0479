#pragma once

#include <string>
#include <unordered_map>

#include "engine/operator.hpp"

namespace live_views::engine {

/// Equal between operators that can replace each other.
std::string identity(const Operator& node);

/// Lets views that compute or index the same rows keep one copy. A view is loaded on operators of
/// its own, and merged in once it has caught up. An operator goes with the last view that uses it.
class SharedOperators {
 public:
  /// Replaces each operator below `root` by an equal one that is already here, and adds the rest.
  /// Both dataflows must be settled on the same state of their sources.
  void merge(const OperatorPtr& root);

 private:
  OperatorPtr intern(const OperatorPtr& node);

  std::unordered_map<std::string, std::weak_ptr<Operator>> operators_;
  std::size_t sweep_at_ = 0;
};

}  // namespace live_views::engine
