#pragma once

// Waiting for the worker, for callers that want the stored rows themselves. These may raise.

#include "pg/postgres.hpp"

namespace live_views::read {

/// It is a live view, and the user may read it.
void require_readable_view(Oid view);

/// Waits until the stored rows reflect all earlier commits. Returns false at the deadline, of which
/// zero is none. Raises the view's error, and if the view is not being maintained.
bool wait_until_stored(Oid view, TimestampTz deadline);

/// Moves a copied snapshot to a step at which the view is live. Returns the view's clock then.
TimestampTz move_to_live_step(Oid view, Snapshot snapshot);

/// Waits until the worker has planned the view, or found that it cannot.
void wait_until_planned(Oid view);

}  // namespace live_views::read
