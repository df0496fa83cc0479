#pragma once

// A standby has no workers to ask, so a view that is no longer maintained says so in a row that is
// replicated. The row comes and goes in the transaction of a step. It is kept in the change log's
// table, which no dump carries and no user reads or locks, under a stream that is no view's.
//
// All of these may raise.

#include <optional>

#include "shared/state.hpp"

namespace live_views::read {

inline constexpr const char* kLogTable = "change_log";
inline constexpr int64 kStreamOfNotices = 0;

struct StandbyNotice {
  /// The numbers are stored.
  enum class Reason : int64 {
    paused = 1,
    error = 2,
    /// An error that running the view's query would not show, or would not reach.
    runaway = 3,
    /// It reads a view that is not maintained, or has yet to catch up after a pause or an error.
    behind = 4,
  };

  Reason reason;
  shared::Failure failure = {};

  shared::Phase phase() const;
  bool operator==(const StandbyNotice& other) const;
};

std::optional<StandbyNotice> find_notice(Oid view, Snapshot snapshot);
/// The caller has locked the view, so that it is not dropped meanwhile.
void store_notice(Oid view, const std::optional<StandbyNotice>& notice);

/// Raises what waiting for the view raises on the primary, if anything.
void raise_if_not_maintained(Oid view);

}  // namespace live_views::read
