#pragma once

#include "plan/relation/relation.hpp"

namespace live_views::plan {

/// Where a large value is kept by a join or a sort only for the sake of something small, such as
/// `left(body, 80)` or `document ->> 'kind'`, computes that first. Also tells each table of which
/// columns only a prefix is used. `columns` are the plan's output.
RelationPtr shrink_kept_values(const RelationPtr& root, const Columns& columns);

/// Whether it is one of those calls, none of which can fail.
bool is_shrinking_call(const Node* node);

}  // namespace live_views::plan
