#pragma once

#include <memory>

#include "scan/plan_parts.hpp"

namespace live_views::plan {

/// Translates a query into operators.
///
/// `query` has been through the rewriter and is scribbled on. The caller has locked its relations,
/// acts as the view's owner with the view's settings, and has set a snapshot. The result keeps no
/// pointer into the current memory context, and no lock or pin.
///
/// Throws `eval::NotIncremental` or `pg::Error`.
scan::PlanParts compile(Query* query, const std::shared_ptr<engine::Context>& context);

}  // namespace live_views::plan
