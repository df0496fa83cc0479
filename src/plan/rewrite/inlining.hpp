#pragma once

#include "pg/postgres.hpp"

namespace live_views::plan {

/// Replaces calls of stable SQL functions that read tables or the clock by their bodies, so that
/// operators can follow what they read. Leaves those whose meaning would change. May raise.
Query* inline_functions(Query* query);

}  // namespace live_views::plan
