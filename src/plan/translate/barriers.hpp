#pragma once

#include "pg/postgres.hpp"

namespace live_views::plan {

/// Operators do not keep conditions in the order that row security and security barriers ask for.
/// So where there is either, this throws `NotIncremental` if code that an ordinary user may have
/// written could be shown a hidden row.
void check_barriers(const Query* query);

}  // namespace live_views::plan
