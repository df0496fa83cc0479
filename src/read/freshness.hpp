#pragma once

#include "pg/postgres.hpp"

namespace live_views::read {

/// Decides how a statement reads its live views, and returns the OIDs of those whose stored rows
/// cannot be right for it. Waits for a step and moves the snapshot there, where that helps. Marks
/// the snapshot as used. May raise.
List* choose_views_to_compute(const List* views, PlannedStmt* plan, Snapshot snapshot);

}  // namespace live_views::read
