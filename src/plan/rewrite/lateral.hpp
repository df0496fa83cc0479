#pragma once

// Joins whose right side may read columns of the left one.

#include "plan/relation/algebra.hpp"

namespace live_views::plan {

/// Replaces `right` by a relation that does not read `left`, and returns the inner join that gives
/// each left row its own rows of it.
op::Join detach(const RelationPtr& left, RelationPtr& right);

/// Of any kind, with conditions of its own.
RelationPtr lateral_join(const RelationPtr& left, RelationPtr right, const op::Join& operation);
RelationPtr lateral_left_join(const RelationPtr& left, RelationPtr right,
                              const Expressions& conditions);

}  // namespace live_views::plan
