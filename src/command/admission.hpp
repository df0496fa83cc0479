#pragma once

// These may raise.

#include "pg/postgres.hpp"

namespace live_views::command {

void require_extension();

/// Accepts a view that has just become live, or got a new query: saves the session's settings with
/// it, refuses it if it cannot be kept right, and says if it will be recomputed.
void admit(Oid view, bool will_be_filled);

/// Runs the view's query and stores its rows, as the worker would. Returns their number.
uint64 fill(Oid view, const char* source);

}  // namespace live_views::command
