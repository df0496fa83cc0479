#pragma once

// Proof that a view's stored rows are still right, for the worker that takes it up next.
//
// A worker that ends leaves a clean mark for each view that no commit has touched since its last
// step. Any commit that writes one of its tables, and any DDL, destroys it before becoming visible.
// So a mark that is still there after a snapshot was taken holds for that snapshot.
//
// Marks outlast a clean shutdown in a file, which the next start reads once. It counts only if
// the cluster is at the very checkpoint at which it was written, no recovery follows, and the
// server's program and libraries are the same.

#include <optional>

#include "shared/state.hpp"

namespace live_views::shared {

struct CleanMark {
  Oid database;
  Oid view;
  uint64 fingerprint;
  bool has_no_failing_rows;
  CounterSet counters;
};

/// Reserves their memory. Called once, when the library is loaded, after `install_state`.
void install_clean_marks();

/// For a worker that ends, while it holds the lock and still has writers raise its counters.
void leave_clean_mark(const View& view, const Lane& lane);

/// For a transaction that is about to commit or prepare, after it has raised its counters.
void destroy_clean_marks(bool ran_ddl, CounterSet (*written)());

/// These take the lock, and work on the current database.
std::optional<CleanMark> find_clean_mark(Oid view);
void discard_clean_mark(Oid view);

}  // namespace live_views::shared
