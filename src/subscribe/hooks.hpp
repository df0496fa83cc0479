#pragma once

// What commands in users' backends owe to subscribers.

#include "pg/postgres.hpp"

namespace live_views::subscribe {

/// Called once, when the library is loaded, before the settings' prefix is reserved.
void install_hooks();

/// Runs `rewrite`, which replaces a view's stored rows without the worker, and logs the
/// difference. The caller holds ExclusiveLock on the view, or more, but need not have it open.
/// May raise.
void log_rewrite(Oid view, void (*rewrite)(void*), void* argument);

/// Removes the log and the named subscriptions of a view that stops being live. Dropping a view
/// does this by itself. May raise.
void forget_view(Oid view);

}  // namespace live_views::subscribe
