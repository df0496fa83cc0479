#pragma once

// "Live View Query": a scan that runs a view's query in place of reading its rows.

#include "pg/postgres.hpp"

extern "C" {
#include "nodes/extensible.h"
#include "nodes/pathnodes.h"
}

namespace live_views::read {

/// Makes it the only way to scan the relation. May raise.
void use_query_scan(PlannerInfo* planner, RelOptInfo* relation);

}  // namespace live_views::read
