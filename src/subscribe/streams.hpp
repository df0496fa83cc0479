#pragma once

// What subscribers, listeners and the worker share in memory. A crash loses all of it, harmlessly.

#include <atomic>

#include "subscribe/cursor.hpp"

extern "C" {
#include "storage/condition_variable.h"
}

namespace live_views::subscribe {

/// Rows that have entered and left a view.
struct Counts {
  int64 inserted = 0;
  int64 deleted = 0;

  bool any() const { return inserted != 0 || deleted != 0; }
  void operator+=(Counts more) {
    inserted += more.inserted;
    deleted += more.deleted;
  }
};

/// A view that has subscribers or listeners.
struct Stream {
  struct Key {
    Oid database;
    Oid view;
  } key;
  TimestampTz known_since;
  /// Logging goes on for the retention after this.
  TimestampTz last_read;
  /// Up to here, steps are known to be on disk.
  Step flushed;
  /// Kept here so that the next worker announces what this one could not.
  Counts unannounced;
  /// A subscriber waits for logging to begin.
  bool wanted;
  /// The worker is removing the log, so no one may start from it.
  bool ending;
};

/// Wakes those who wait for a view's log. Views share these by hash.
struct Bell {
  std::atomic<uint64> rings;
  /// The worker wakes one waiter, who wakes the rest: a step costs the same however many wait.
  std::atomic<bool> pass_on;
  ConditionVariable sleepers;

  void ring();
};

/// Called once, when the library is loaded.
void install_streams();

LWLock* streams_lock();
/// Needs the lock. Adds the entry if it is missing. May raise.
Stream& enter_stream(Oid view);
/// Of the entries of this worker's views, keeps those for which `keep` returns true. It must not
/// throw.
void filter_streams(bool (*keep)(Stream& stream, void* argument), void* argument);

template <class Change>
auto with_stream(Oid view, Change change) {
  LWLockAcquire(streams_lock(), LW_EXCLUSIVE);
  const auto result = change(enter_stream(view));
  LWLockRelease(streams_lock());
  return result;
}

template <class Keep>
void filter_streams(Keep keep) {
  filter_streams([](Stream& stream, void* self) { return (*static_cast<Keep*>(self))(stream); },
                 &keep);
}

Bell& bell_of(Oid view);
/// Raised whenever a stream becomes wanted, in any database.
std::atomic<uint64>& start_requests();
/// Raised whenever a log is begun, in any database, before the lock on its view is released.
std::atomic<uint64>& log_starts();

inline constexpr std::size_t kListenerCounters = 4096;
/// How many sessions have run LISTEN on the channels that share a counter.
std::atomic<uint32>& listeners(std::size_t counter);

/// Returns once a visible step can no longer be taken back by a crash. May raise.
void make_durable(Oid view, Step step);

}  // namespace live_views::subscribe
