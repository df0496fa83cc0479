#pragma once

// A snapshot under which nothing has been read yet may be exchanged for a later one: the statement
// or transaction could as well have begun then. What is known of a snapshot is noted in a field
// that MVCC snapshots do not use, and so travels with its copies.

#include "shared/counters.hpp"

namespace live_views::read {

enum class Mark : uint8 {
  unused = 0,
  used,
  /// It is some step's snapshot.
  at_step,
  /// And that step's clock is no earlier than the statement that moved it there.
  at_timely_step,
};

Mark mark_of(Snapshot snapshot);
/// The lanes that took the step at which it stands.
shared::LaneSet lanes_of(Snapshot snapshot);
bool is_movable(Snapshot snapshot);

/// Marks the snapshot. In REPEATABLE READ, the transaction's own takes its place and mark too.
/// May raise.
void mark_used(Snapshot snapshot, Mark mark = Mark::used, shared::LaneSet lanes = 0);
/// For commands that read, or fix the snapshot, without the executor.
void mark_transaction_snapshot_used();

/// May raise.
void move_to_present(Snapshot snapshot);

}  // namespace live_views::read
