#pragma once

// The writer's side of freshness: each commit raises the counters of what it changed. That is all
// that a writer does for live views, and it can neither wait nor fail.

#include "shared/state.hpp"

namespace live_views::shared {

/// Called once, when the library is loaded.
void install_commit_callbacks();
/// For the dataflow worker, whose writes are results and not input.
void stop_counting_own_commits();

/// The counters of the relations that this transaction may have changed so far.
CounterSet own_writes();

enum class DdlScope : uint8 { none, database, cluster };

/// Brackets a command that changes catalogs, and may commit several times. `begin_ddl` returns the
/// argument for `end_ddl`, which must be called after an error too.
DdlScope begin_ddl(DdlScope scope);
void end_ddl(DdlScope outer);
bool ran_ddl();

/// Calls `request_launch` if this transaction commits.
void launch_at_commit(Oid database);

}  // namespace live_views::shared
