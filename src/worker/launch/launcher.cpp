// The launcher: keeps the dataflow workers running in each database that has live views. It cannot
// see into a database, so it finds that out by starting one, which ends at once if there are none.

#include "worker/launch/launcher.hpp"

#include <deque>
#include <map>
#include <utility>

#include "pg/background_worker.hpp"
#include "pg/guard.hpp"
#include "pg/list.hpp"
#include "pg/maintenance.hpp"
#include "shared/options.hpp"
#include "shared/requirements.hpp"
#include "worker/launch/placement.hpp"
#include "worker/step/watchdog.hpp"

extern "C" {
#include "catalog/pg_database.h"

PGDLLEXPORT void live_views_launcher_main(Datum argument);
}

namespace live_views::worker {
namespace {

/// Needs a transaction.
List* connectable_databases() {
  List* found = NIL;
  Relation databases = table_open(DatabaseRelationId, AccessShareLock);
  TableScanDesc scan = table_beginscan_catalog(databases, 0, nullptr);
  while (HeapTuple row = heap_getnext(scan, ForwardScanDirection)) {
    auto* database = reinterpret_cast<Form_pg_database>(GETSTRUCT(row));
    if (database->datallowconn && !database_is_invalid_form(database)) {
      found = lappend_oid(found, database->oid);
    }
  }
  table_endscan(scan);
  table_close(databases, AccessShareLock);
  return found;
}

/// False while it is being dropped, renamed, moved or copied. Needs a transaction.
bool try_to_lock_database(Oid database) {
  LOCKTAG tag;
  SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, database, 0);
  return LockAcquire(&tag, RowExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

class Launcher {
 public:
  [[noreturn]] void run() {
    for (;;) {
      pg::call(StartTransactionCommand);
      take_requests();
      next_look_ = GetCurrentTimestamp() + milliseconds(std::min(shared::options.timeout, 60'000));
      bool probing = false;
      for (shared::Database& database : shared::databases()) {
        if (OidIsValid(database.oid)) probing = supervise(database) || probing;
      }
      if (!probing) start_probe();
      pg::call([&] {
        CommitTransactionCommand();
        pg::sleep_on_latch(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), next_look_),
                           pg::WaitEvent::launcher_idle);
      });
    }
  }

 private:
  struct Supervised {
    BackgroundWorkerHandle* worker = nullptr;
    /// Since the worker was started, so it may have looked too early.
    bool requested = true;
    TimestampTz started = 0;
    /// Each start counts as a failure, unless the worker then runs for a while.
    Backoff backoff{seconds(5), seconds(5)};
  };

  void take_requests() {
    Oid database = InvalidOid;
    while (pg::call([&] { return shared::take_launch_request(&database); })) {
      if (OidIsValid(database)) {
        request(database, true);
        continue;
      }
      for (const Oid each : pg::Each<Oid>(pg::call(connectable_databases))) request(each, false);
    }
  }

  void request(Oid database, bool urgent) {
    const shared::Database* entry = shared::find_database(database);
    if (entry == nullptr && urgent) entry = shared::claim_database(database);
    if (entry != nullptr) {
      supervised_[&entry->first_lane()].requested = true;
      supervised_[&entry->first_lane()].backoff.reset();
    } else if (std::ranges::find(unprobed_, database) == unprobed_.end()) {
      unprobed_.push_back(database);
    }
  }

  /// One at a time, since worker processes are few.
  void start_probe() {
    if (unprobed_.empty()) return;
    const Oid database = unprobed_.front();
    if (shared::find_database(database) != nullptr || shared::claim_database(database) != nullptr) {
      unprobed_.pop_front();
      look_again_by(0);
    }
  }

  /// Returns whether it is still to be found out if the database has views.
  bool supervise(shared::Database& database) {
    const TimestampTz now = GetCurrentTimestamp();
    shared::Lane& first = database.first_lane();
    bool runs = database.has_processes();
    for (shared::Lane& lane : database.lanes) {
      if (is_running(lane, now)) {
        runs = true;
      } else if (!lane.is_first() && lane.has_views && first.latch != nullptr) {
        if (is_due(lane, now) && !start(lane, now)) give_up(lane);
      }
    }
    Supervised& state = supervised_[&first];
    if (runs) {
      if (state.worker == nullptr && first.pid == 0) end_if_stuck(first, now);
      // Only the exit of a worker that this launcher has started sets its latch.
      if (state.worker == nullptr || !first.has_views) look_again_by(now + milliseconds(20));
      return !first.has_views && now < state.started + milliseconds(1000);
    }
    if (!first.has_views && !state.requested) return release(database);
    if (!is_due(first, now)) return false;
    if (!list_member_oid(pg::call(connectable_databases), database.oid)) return release(database);
    if (start(first, now)) return !first.has_views;
    pg::call([&] { shared::report_failure(database, shared::no_free_worker()); });
    look_again_by(state.backoff.until());
    return false;
  }

  bool is_running(shared::Lane& lane, TimestampTz now) {
    Supervised& state = supervised_[&lane];
    if (state.worker != nullptr && pg::has_exited(state.worker)) {
      pfree(std::exchange(state.worker, nullptr));
    }
    if (state.worker == nullptr && lane.pid == 0) return false;
    end_if_stuck(lane, now);
    look_for_lock_waiters(lane);
    if (state.worker == nullptr) look_again_by(now + milliseconds(20));
    return true;
  }

  bool is_due(const shared::Lane& lane, TimestampTz now) {
    const Supervised& state = supervised_[&lane];
    if (!state.backoff.is_over(now)) {
      look_again_by(state.backoff.until());
      return false;
    }
    const bool is_free = pg::call([&] { return try_to_lock_database(lane.database->oid); });
    if (!is_free) look_again_by(now + milliseconds(100));
    return is_free;
  }

  /// Returns false if no worker process is free.
  bool start(shared::Lane& lane, TimestampTz now) {
    Supervised& state = supervised_[&lane];
    state.backoff.fail(now, milliseconds(20));
    lane.heartbeat = state.started = now;
    state.worker = pg::call([&] {
      return pg::start_worker("dataflow", ObjectIdGetDatum(lane.database->oid), lane.number);
    });
    if (state.worker == nullptr) return false;
    state.requested = false;
    look_again_by(now + milliseconds(20));
    return true;
  }

  /// Parallel queries take processes for a moment, so it is tried a few times.
  void give_up(shared::Lane& lane) {
    constexpr TimestampTz kLastBackoff = milliseconds(500);
    Supervised& state = supervised_[&lane];
    look_again_by(state.backoff.until());
    if (state.backoff.delay() < kLastBackoff) return;
    state.backoff.reset();
    pg::call([&] {
      ereport(LOG,
              errmsg("the live views of database %u must do with fewer workers",
                     Oid{lane.database->oid}),
              errhint("Raise max_worker_processes."));
      placement::abandon(lane);
    });
  }

  bool release(shared::Database& database) {
    for (const shared::Lane& lane : database.lanes) supervised_.erase(&lane);
    database.oid = InvalidOid;
    return false;
  }

  /// The slot holds back vacuum and the WAL until it ends.
  static void end_if_stuck(shared::Lane& lane, TimestampTz now) {
    if (now - lane.heartbeat < 2 * milliseconds(std::max(shared::options.timeout, 1000))) return;
    lane.heartbeat = now;
    pg::call([&] {
      ereport(LOG,
              errmsg("restarting the live_views workers of database %u", Oid{lane.database->oid}),
              errdetail("They have made no progress for twice live_views.timeout."));
    });
    if (lane.is_first()) return lane.database->end_processes();
    pg::end_process(lane.pid);
  }

  /// A worker in a long step wakes the launcher for this, and gives way as autovacuum does.
  static void look_for_lock_waiters(shared::Lane& lane) {
    PGPROC* process = lane.busy_since == 0 ? nullptr : BackendPidGetProc(lane.pid);
    lane.blocks_lock = process != nullptr && pg::blocks_relation_lock(process);
  }

  void look_again_by(TimestampTz time) { next_look_ = std::min(next_look_, time); }

  std::map<const shared::Lane*, Supervised> supervised_;
  std::deque<Oid> unprobed_;
  TimestampTz next_look_ = 0;
};

}  // namespace

void register_launcher() {
  BackgroundWorker worker = pg::describe_worker("launcher", 0);
  worker.bgw_restart_time = 1;
  RegisterBackgroundWorker(&worker);
}

}  // namespace live_views::worker

void live_views_launcher_main(Datum /*argument*/) {
  using namespace live_views;
  pg::set_up_signals();
  BackgroundWorkerInitializeConnection(nullptr, nullptr, 0);
  shared::set_launcher_latch(MyLatch);
  before_shmem_exit([](int, Datum) { shared::set_launcher_latch(nullptr); }, 0);
  shared::request_launch(InvalidOid);
  pg::entry([] { worker::Launcher().run(); });
}
