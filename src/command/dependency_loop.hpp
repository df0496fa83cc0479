#pragma once

#include "pg/postgres.hpp"

namespace live_views::command {

/// Raises if the view's query uses something that cannot be created before the view. The server
/// never replaces a materialized view's query, so pg_dump has no way to break such a loop.
void refuse_dependency_loop(Oid view);

}  // namespace live_views::command
