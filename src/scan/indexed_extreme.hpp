#pragma once

#include "engine/groups/accumulator.hpp"
#include "scan/group_probe.hpp"

namespace live_views::scan {

/// min or max: the first value in the probe's order that is not NULL. `ties_differ` is whether
/// equal values can differ in bytes, so that a search has to see all of them.
///
/// State: that value and two counts. When it leaves, the index gives the next.
/// Cost:  constant, and then one descent of the index.
engine::AggregateFunction indexed_extreme(GroupProbe probe, bool ties_differ);

}  // namespace live_views::scan
