#pragma once

#include "shared/state.hpp"

namespace live_views::shared {

/// The first server setting that keeps this database's workers from starting, with the line to add
/// as the hint. `workers` is how many processes are still to be started. May raise.
Failure unmet_requirement(int workers);

Failure no_free_worker();
Failure too_many_views();
Failure view_is_paused();

/// Says why a database's workers do not run, or that they do, and logs what is new. May raise.
void report_failure(Database& database, const Failure& failure);

[[noreturn]] void raise_failure(const Failure& failure);

}  // namespace live_views::shared
