#pragma once

// An extension can keep a table's rows elsewhere than in its heap: compressed in another table, or
// on other servers. Their changes would be missed. It can serve them only through the planner, so
// the planner is asked how it would read the table.

#include "pg/postgres.hpp"

namespace live_views::catalog {

/// Calls `install`, once, when the library is loaded. Any other planner hooks are not ours.
void install_own_planner_hooks(void (*install)());

/// Raises unless the server itself would scan the relation, which the caller has locked.
void require_rows_in_heap(Oid relation);

}  // namespace live_views::catalog
