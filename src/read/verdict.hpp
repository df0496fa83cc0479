#pragma once

// How a statement reads one live view. This is a pure function, and needs no server.

#include <cstdint>

namespace live_views::read {

enum class Verdict : std::uint8_t {
  /// Its rows are right under this snapshot, and under any later one that has been taken.
  stored,
  /// They are right under this snapshot. If that moves, the view's lane must be in the step.
  stored_here,
  /// They are right once the snapshot has moved to a step.
  stored_at_step,
  /// The next step may tell.
  wait,
  /// Its query runs in place of the stored rows.
  compute,
  /// The statement fails with the view's error.
  raise,
};

struct Decision {
  Verdict verdict;
  /// For people.
  const char* reason;
};

/// The defaults describe a plain SELECT of a view whose tables no one has written lately.
struct ReadFacts {
  // The view.
  bool is_live = true;
  /// It has an error that running its query would not show, or would not reach.
  bool raises = false;
  bool uses_clock = false;
  /// It follows now() only whenever it is recomputed.
  bool has_coarse_clock = false;

  // The reader.
  bool is_on_standby = false;
  /// `live_views.max_staleness` allows rows as old as the view's.
  bool accepts_age = false;
  bool has_redefined_view = false;
  bool has_written_table = false;
  bool is_serializable = false;
  /// All statements of the transaction share the snapshot.
  bool keeps_snapshot = false;
  /// Nothing has been read under the snapshot, so a later one may take its place.
  bool can_move_snapshot = true;
  /// The snapshot is that of a step at which the view was live, and recent enough for its clock.
  bool stands_at_step = false;
  /// The snapshot sees the last step that had input for the view.
  bool sees_last_input = true;

  // The view's lane, and its last step.
  /// The step has taken in the DDL that the reader can have seen, and all that has begun since.
  bool knows_catalogs = true;
  bool knows_all_ddl = true;
  /// No commit to the view's tables has begun since the step.
  bool is_quiet = true;
  /// It is quiet, or the step saw all that the snapshot sees.
  bool has_all_input = true;
  /// There is no step yet that the snapshot could move to, for all of the statement's views.
  bool lacks_common_step = false;
  /// The reader has time left, and the lane is neither stopped nor in a long step.
  bool is_worth_waiting_for = true;
};

Decision decide(const ReadFacts& facts);

}  // namespace live_views::read
