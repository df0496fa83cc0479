// The dataflow worker: maintains the views of one database, and ends when there are none.

#include "catalog/live_view.hpp"
#include "pg/background_worker.hpp"
#include "read/executor_hooks.hpp"
#include "shared/options.hpp"
#include "shared/own_writes.hpp"
#include "shared/requirements.hpp"
#include "worker/explain.hpp"
#include "worker/stepper.hpp"
#include "worker/view_access.hpp"

extern "C" {
PGDLLEXPORT void live_views_dataflow_main(Datum argument);
}

namespace live_views::worker {
namespace {

/// Views are often dropped only to be created again.
constexpr TimestampTz kLinger = milliseconds(3000);

/// Decides when to step. Each step costs an xid and dead rows, so while no one waits, commits are
/// left to gather.
class Pacer {
 public:
  explicit Pacer(shared::Database& database) : database_(database), stepper_(database) {}

  void run() {
    while (!stepper_.views().empty() || GetCurrentTimestamp() < last_had_views_ + kLinger) {
      database_.idle = false;
      const bool wanted = database_.step_wanted.exchange(false);
      const TimestampTz due = stepper_.step(wanted);
      const TimestampTz now = GetCurrentTimestamp();
      if (!stepper_.views().empty()) last_had_views_ = now;
      // Whoever has just read is likely to write and read again.
      wait_for_work(due, wanted ? now : now + milliseconds(shared::options.step_interval));
    }
  }

 private:
  void wait_for_work(TimestampTz due, TimestampTz end_of_pause) {
    for (;;) {
      const long publisher_wait = do_chores();
      answer_explain_request(database_, stepper_.views());
      if (database_.step_wanted) return pg::call(pg::handle_signals);

      database_.idle = true;
      const TimestampTz now = GetCurrentTimestamp();
      TimestampTz next = due;
      if (stepper_.has_new_commits()) {
        database_.idle = false;
        next = std::min(next, now < database_.eager_until ? now : end_of_pause);
      }
      if (next <= now) return pg::call(pg::handle_signals);
      pg::call([&] {
        note_waiting();
        pg::sleep_on_latch(std::min(TimestampDifferenceMilliseconds(now, next), publisher_wait),
                           pg::WaitEvent::dataflow_idle);
      });
    }
  }

  /// Returns the milliseconds until the next ones.
  long do_chores() {
    pg::call([] { pgstat_report_stat(false); });  // Autovacuum learns of dead rows from these.
    const ShortLockWaits short_waits;
    return stepper_.publisher().between_steps();
  }

  shared::Database& database_;
  Stepper stepper_;
  TimestampTz last_had_views_ = GetCurrentTimestamp();
};

/// Readers run the views' queries from here on.
void withdraw(int /*code*/, Datum argument) {
  auto& database = *reinterpret_cast<shared::Database*>(DatumGetPointer(argument));
  LWLockReleaseAll();
  LWLockAcquire(shared::lock(), LW_EXCLUSIVE);
  shared::remove_all_views(database.oid);
  database.step_snapshot.clear();
  database.dataflow_latch = nullptr;
  database.needed_xmin = InvalidTransactionId;
  for (shared::WriteCounter& counter : database.counters) counter.watched = false;
  LWLockRelease(shared::lock());
  pg::end_process(database.capture_pid);
  ConditionVariableBroadcast(&database.stepped);
}

void forget_dataflow_process(int /*code*/, Datum database) {
  reinterpret_cast<shared::Database*>(DatumGetPointer(database))->dataflow_pid = 0;
}

void override_settings() {
  constexpr std::array<std::array<const char*, 2>, 9> kSettings = {{
      {"synchronous_commit", "off"},  // A lost step is repeated by the rebuild after the crash.
      {"default_transaction_isolation", "read committed"},
      {"default_transaction_read_only", "off"},
      {"lock_timeout", "0"},
      {"transaction_timeout", "0"},
      {"jit", "off"},
      {"search_path", "pg_catalog, pg_temp"},
      {"session_replication_role", "origin"},
      {"client_min_messages", "error"},
  }};
  for (const auto& [name, value] : kSettings) pg::override_setting(name, value);
}

/// Tells the launcher, and those who wait, whether there is work and whether it can be done.
bool can_start(shared::Database& database) {
  StartTransactionCommand();
  override_settings();
  const bool has_views = catalog::list_live_views() != NIL;
  const shared::Failure failure = has_views ? shared::unmet_requirement(1) : shared::Failure{};
  CommitTransactionCommand();
  database.has_views = has_views;
  if (failure) halt_all_views(failure);
  shared::report_failure(database, failure);
  return has_views && !failure;
}

}  // namespace
}  // namespace live_views::worker

void live_views_dataflow_main(Datum argument) {
  using namespace live_views;
  using namespace live_views::worker;
  pg::set_up_signals();
  shared::Database* database = shared::find_database(DatumGetObjectId(argument));
  pid_t none = 0;
  if (database == nullptr || !database->dataflow_pid.compare_exchange_strong(none, MyProcPid))
    return;
  on_shmem_exit(forget_dataflow_process, PointerGetDatum(database));
  BackgroundWorkerInitializeConnectionByOid(database->oid, InvalidOid, 0);
  if (!can_start(*database)) return;

  before_shmem_exit(withdraw, PointerGetDatum(database));
  database->dataflow_latch = MyLatch;
  shared::stop_counting_own_commits();
  read::always_read_stored_rows();
  follow_catalog_changes();
  report_progress_to(*database);
  engine::interrupt_handler = pg::check_interrupts;
  // It is never destroyed: the end of the process frees more, and faster.
  static Pacer* pacer = nullptr;
  pg::entry([&] {
    pacer = new Pacer(*database);
    pacer->run();
  });
  database->has_views = false;
}
