#pragma once

// These may raise.

#include "pg/postgres.hpp"

namespace live_views::command {

void require_extension();

/// Takes `refresh_interval` out of a view's options, and sets it for `admit` to save. Returns the
/// nesting level of settings, for the caller to end.
int apply_own_options(List** options);

/// Accepts a view that has just become live, or got a new query: saves the session's settings with
/// it, refuses it if it cannot be kept right, and says if it will be recomputed.
void admit(Oid view, bool will_be_filled);

/// Runs the view's query and stores its rows, as the worker would. Returns their number.
uint64 fill(Oid view, const char* source);

}  // namespace live_views::command
