#pragma once

// A cursor is no secret: notifications and the list of subscriptions show it to everyone. So each
// step records who may read the view and since when, and no role can go back to rows that had left
// before it was let in. All of these may raise.

#include "subscribe/cursor.hpp"

namespace live_views::subscribe {

/// The owner and the grantees of SELECT now. Those that `earlier`, which may be null, lacks are
/// admitted from `step`. Equal lists have equal bytes.
bytea* current_grantees(Oid view, const bytea* earlier, Step step);

/// Whether a role may see the view as it was at a step, and all that followed.
bool admits(const bytea* grantees, Oid role, Step step);

}  // namespace live_views::subscribe
