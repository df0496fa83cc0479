#pragma once

#include "catalog/inputs.hpp"
#include "eval/not_incremental.hpp"
#include "plan/compile.hpp"

namespace live_views::plan {

/// `compile`, unless the query has inputs that no operator can follow.
scan::PlanParts compile_view(const catalog::Inputs& inputs,
                             const std::shared_ptr<engine::Context>& context);

}  // namespace live_views::plan
