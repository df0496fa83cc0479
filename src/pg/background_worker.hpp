#pragma once

#include "pg/compat.hpp"

namespace live_views::pg {

/// A worker of ours that the postmaster does not restart. Its backend_type is "live_views <role>",
/// and it starts at `live_views_<role>_main`.
BackgroundWorker describe_worker(const char* role, Datum argument);

/// Null when all worker processes are taken. The caller's latch is set when the worker exits.
/// It finds `extra` in `bgw_extra`.
BackgroundWorkerHandle* start_worker(const char* role, Datum argument, uint8 extra = 0);

bool has_exited(BackgroundWorkerHandle* worker);

/// The first thing a worker does.
void set_up_signals();

/// Whatever the database or the server has set. Ignores a name that this version lacks.
void override_setting(const char* name, const char* value);

/// Handles interrupts, and reloads the configuration if asked to.
void handle_signals();

/// Sleeps until the latch is set or the time is up, then handles signals.
void sleep_on_latch(long milliseconds, WaitEvent event);

}  // namespace live_views::pg
