#pragma once

#include "plan/relation/relation.hpp"

namespace live_views::plan {

/// Turns as many conditions of each join as it can into keys and bounds, computed on their own
/// side.
RelationPtr choose_join_methods(const RelationPtr& root);

}  // namespace live_views::plan
