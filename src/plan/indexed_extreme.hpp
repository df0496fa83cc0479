#pragma once

#include "engine/groups/accumulator.hpp"
#include "plan/group_probe.hpp"

namespace live_views::plan {

/// min or max: the first value in the probe's order that is not NULL.
///
/// State: that value and a count. When it leaves, the index gives the next.
/// Cost:  constant, and then one descent of the index.
engine::AggregateFunction indexed_extreme(GroupProbe probe);

}  // namespace live_views::plan
