#pragma once

// Calls of aggregates that the query does not spell out.

#include "plan/relation/relation.hpp"

namespace live_views::plan {

op::Call count_rows();
/// As ARRAY(subquery) does, except that no rows give NULL.
op::Call collect_array(Column element, const Order& order);

/// Makes an aggregate that depends on the order of its input, and names none, take it in `order`.
void keep_input_order(Aggref* call, const Order& order);
/// Makes all such aggregates of a group take rows that tie in one order, so that their results line
/// up. May add a column to their input.
void align_calls(const std::vector<op::Call>& calls, RelationPtr& input);

}  // namespace live_views::plan
