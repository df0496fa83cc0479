#pragma once

// What backends and workers share. Fields that are not atomic belong to `lock()`.

#include "shared/database.hpp"

namespace live_views::shared {

enum class Phase : uint8 { starting, loading, live, behind, error, unpopulated, paused };
const char* phase_name(Phase phase);

/// How a view follows now(): not at all, in every step, or whenever it is recomputed.
enum class Clock : uint8 { none, exact, coarse };

struct ViewStatus {
  Phase phase = Phase::starting;
  bool incremental = false;
  Clock clock = Clock::none;
  /// Running the view's query would not show its error, or would not end, so reads raise it.
  bool raises = false;
  /// On no clock, foreign table or other live view.
  bool depends_only_on_tables = false;
  /// Its operators are loaded, and no expression fails in them.
  bool has_no_failing_rows = false;
  /// The last step that had input for this view. A snapshot that sees it sees that input too.
  FullTransactionId last_input_xid = InvalidFullTransactionId;
  /// The step since which it has been live without a break.
  FullTransactionId live_since = InvalidFullTransactionId;
  /// While it is neither live nor in error: the last step at which it was.
  uint64 settled_step = 0;
  /// The clock at which its rows were last right. Not kept up while it is live and has no clock.
  TimestampTz live_clock = 0;
  uint64 fingerprint = 0;
  int64 state_bytes = 0;
  /// Source rows that have changed, and rows written to the view, since the worker started.
  int64 rows_in = 0;
  int64 rows_out = 0;
  /// The part of a load that is done.
  double progress = 0;
  CounterSet counters;
};

struct View {
  struct Key {
    Oid database;
    Oid view;
  } key;
  ViewStatus status;
  Failure failure;
  std::atomic<int64> fallback_reads;
  /// The only lane that may write it.
  uint8 lane;
  /// Where that lane is to hand it.
  uint8 destination;

  /// Reads run its query until a worker has loaded it again. Its tables still guide placement.
  void start_anew() {
    status = {.counters = status.counters};
    failure = {};
  }
};

/// Reserves and creates all this. Called once, when the library is loaded.
void install_state();

LWLock* lock();
std::span<Database> databases();
/// Null if that database has no entry.
Database* find_database(Oid database = MyDatabaseId);

/// For the launcher. Null if all entries are taken.
Database* claim_database(Oid database);

/// These work on the current database, and need the lock.
View* find_view(Oid view);
/// Null if `live_views.max_views` is reached.
View* add_view(Oid view);
bool has_room_for_view();
void remove_view(const View& view);
void for_each_view(Oid database, void (*visit)(View& view, void* argument), void* argument);

/// `visit` may remove the view that it is given, and must not throw.
template <class Visit>
void for_each_view(Oid database, Visit visit) {
  for_each_view(
      database, [](View& view, void* self) { (*static_cast<Visit*>(self))(view); }, &visit);
}

/// In a dataflow worker.
inline Lane* own_lane = nullptr;
/// Whether that lane has the view. The first lane has all that are unknown. Takes the lock.
bool is_own_view(Oid view);

/// Asks the launcher to look for live views in one database or, with `InvalidOid`, in all.
void request_launch(Oid database);
/// For the launcher: returns the next such request, or false if there is none.
bool take_launch_request(Oid* database);
void set_launcher_latch(Latch* latch);
/// Safe in a signal handler.
void wake_launcher();

}  // namespace live_views::shared
