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
inline constexpr int64 kStreamOfHalts = 0;

struct Halt {
  /// The numbers are stored.
  enum class Reason : int64 {
    paused = 1,
    error = 2,
    /// An error that running the view's query would not show, or would not reach.
    runaway = 3,
    /// It reads a view that has halted, or has yet to catch up after a halt of its own.
    behind = 4,
  };

  Reason reason;
  shared::Failure failure = {};

  shared::Phase phase() const;
  bool operator==(const Halt& other) const;
};

std::optional<Halt> find_halt(Oid view, Snapshot snapshot);
/// The caller has locked the view, so that it is not dropped meanwhile.
void store_halt(Oid view, const std::optional<Halt>& halt);

/// Raises what waiting for the view raises on the primary, if anything.
void raise_if_halted(Oid view);

}  // namespace live_views::read
