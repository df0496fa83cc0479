#pragma once

// The words LIVE VIEW. The parser has no hook, but it finds keywords through a table that can be
// pointed elsewhere. After certain words, "live" is looked up as MATERIALIZED, or after REPLACE as
// UNLOGGED. Both are unreserved, and are spelled "live" for that look-up, so names keep working.

#include "pg/postgres.hpp"

namespace live_views::command {

/// Called once, when the library is loaded.
void install_keyword();

/// Whether the first VIEW in a statement follows LIVE. May raise.
bool is_spelled_live(const PlannedStmt& statement, const char* source);

}  // namespace live_views::command
