#pragma once

#include <memory>

#include "plan/sources.hpp"

namespace live_views::plan {

/// Translates a query into operators, and returns the one that produces its columns.
///
/// `query` has been through the rewriter and is scribbled on. The caller has locked its relations,
/// acts as the view's owner with the view's settings, and has set a snapshot. The result keeps no
/// pointer into the current memory context, and no lock or pin.
///
/// The caller feeds each source of sources.hpp under the result. Any other source already
/// has its only rows pending, and the caller notifies the scheduler of it once, before the first
/// round.
///
/// Throws `eval::NotIncremental` or `pg::Error`.
engine::OperatorPtr compile(Query* query, const std::shared_ptr<engine::Context>& context);

/// Installs the planner hooks that `compile` relies on. Called once, when the library is loaded.
void install_hooks();

}  // namespace live_views::plan
