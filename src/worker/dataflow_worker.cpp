// A dataflow worker: maintains the views of one lane, and ends when there are none.

#include "catalog/live_view.hpp"
#include "pg/background_worker.hpp"
#include "read/executor_hooks.hpp"
#include "shared/clean_marks.hpp"
#include "shared/options.hpp"
#include "shared/own_writes.hpp"
#include "shared/requirements.hpp"
#include "worker/explain.hpp"
#include "worker/step/locks.hpp"
#include "worker/stepper.hpp"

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
  explicit Pacer(shared::Lane& lane) : lane_(lane), stepper_(lane) {}

  void run() {
    while (GetCurrentTimestamp() < last_needed_ + kLinger || !retire()) {
      lane_.idle = false;
      const bool wanted = lane_.step_wanted.exchange(false);
      const TimestampTz started = GetCurrentTimestamp();
      const TimestampTz due = stepper_.step(wanted);
      const TimestampTz now = GetCurrentTimestamp();
      return_memory_when_calm(now, now - started);
      if (is_needed()) last_needed_ = now;
      // Whoever has just read is likely to write and read again.
      wait_for_work(due, wanted ? now : now + milliseconds(shared::options.step_interval));
    }
  }

 private:
  /// One large change is often followed by another, which can use the same memory.
  void return_memory_when_calm(TimestampTz now, Time step_took) {
    if (step_took > milliseconds(40)) return_memory_at_ = now + seconds(2);
    if (now < return_memory_at_) return;
    return_memory_at_ = kNever;
    engine::heap::return_free_memory();
  }

  bool is_needed() const {
    const auto others = lane_.database->lanes.subspan(1);
    return !stepper_.views().empty() || lane_.has_moves ||
           (lane_.is_first() && std::ranges::any_of(others, [](const shared::Lane& lane) {
              return lane.has_views.load();
            }));
  }

  /// Under the lock, no view can be on its way here.
  bool retire() {
    LWLockAcquire(shared::lock(), LW_EXCLUSIVE);
    const bool needed = is_needed();
    if (!needed) lane_.has_views = false;
    LWLockRelease(shared::lock());
    return !needed;
  }

  void wait_for_work(TimestampTz due, TimestampTz end_of_pause) {
    for (;;) {
      const long publisher_wait = run_periodic_tasks();
      answer_explain_request(lane_, stepper_.views());
      if (lane_.step_wanted || lane_.has_moves) return pg::call(pg::handle_signals);

      lane_.idle = true;
      const TimestampTz now = GetCurrentTimestamp();
      TimestampTz next = due;
      if (stepper_.has_new_commits()) {
        lane_.idle = false;
        next = std::min(next, now < lane_.database->eager_until ? now : end_of_pause);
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
  long run_periodic_tasks() {
    pg::call([] { pgstat_report_stat(false); });  // Autovacuum learns of dead rows from these.
    const ShortLockWaits short_waits;
    return stepper_.publisher().between_steps();
  }

  shared::Lane& lane_;
  Stepper stepper_;
  Time return_memory_at_ = kNever;
  TimestampTz last_needed_ = GetCurrentTimestamp();
};

/// Returns false if the first lane has gone, and with it the capture worker.
bool enter(shared::Lane& lane) {
  LWLockAcquire(shared::lock(), LW_EXCLUSIVE);
  const bool may_run = lane.is_first() || lane.database->first_lane().latch != nullptr;
  if (may_run) lane.latch = MyLatch;
  lane.has_moves = !lane.is_first();
  LWLockRelease(shared::lock());
  return may_run;
}

/// Readers run the views' queries from here on. The views wait for the lane's next process, unless
/// the first lane has gone: the next one places them all anew.
void withdraw(int /*code*/, Datum /*argument*/) {
  shared::Lane& lane = *shared::own_lane;
  shared::Database& database = *lane.database;
  LWLockReleaseAll();
  LWLockAcquire(shared::lock(), LW_EXCLUSIVE);
  lane.latch = nullptr;
  const bool is_over = database.first_lane().latch == nullptr;
  shared::for_each_view(database.oid, [&](shared::View& view) {
    if (database.lanes[view.lane].latch != nullptr) return;
    if (view.lane == lane.number) shared::leave_clean_mark(view, lane);
    view.start_anew();
    if (is_over) shared::remove_view(view);
  });
  if (is_over) {
    for (shared::Lane& other : database.lanes.subspan(1)) other.has_views = false;
  }
  lane.last_step.snapshot.clear();
  lane.needed_xmin = InvalidTransactionId;
  lane.busy_since = 0;
  database.joint.arrived &= ~lane.bit();
  if ((database.joint.unfinished & lane.bit()) != 0) {
    database.joint.unfinished = 0;
    ++database.joint.number;
  }
  database.joint.last.lanes = 0;
  for (shared::WriteCounter& counter : database.counters) counter.watchers &= ~lane.bit();
  LWLockRelease(shared::lock());
  engine::heap::leave_shared_budget();
  if (lane.is_first()) database.end_processes();
  ConditionVariableBroadcast(&database.stepped);
}

void forget_dataflow_process(int /*code*/, Datum /*argument*/) { shared::own_lane->pid = 0; }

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
bool can_start(shared::Lane& lane) {
  StartTransactionCommand();
  override_settings();
  const bool has_views = lane.is_first() && catalog::list_live_views() != NIL;
  const shared::Failure failure = has_views ? shared::unmet_requirement(1) : shared::Failure{};
  CommitTransactionCommand();
  if (!lane.is_first()) return true;
  lane.has_views = has_views;
  if (failure) store_notices_for_all_views(failure);
  shared::report_failure(*lane.database, failure);
  return has_views && !failure;
}

}  // namespace
}  // namespace live_views::worker

void live_views_dataflow_main(Datum argument) {
  using namespace live_views;
  using namespace live_views::worker;
  pg::set_up_signals();
  shared::Database* database = shared::find_database(DatumGetObjectId(argument));
  if (database == nullptr) return;
  shared::Lane& lane = database->lanes[static_cast<uint8>(MyBgworkerEntry->bgw_extra[0])];
  pid_t none = 0;
  if (!lane.pid.compare_exchange_strong(none, MyProcPid)) return;
  shared::own_lane = &lane;
  on_shmem_exit(forget_dataflow_process, 0);
  BackgroundWorkerInitializeConnectionByOid(database->oid, InvalidOid, 0);
  if (!can_start(lane)) return;

  before_shmem_exit(withdraw, 0);
  if (!enter(lane)) return;
  shared::stop_counting_own_commits();
  read::always_read_stored_rows();
  follow_catalog_changes();
  install_watchdog();
  engine::heap::share_budget(database->memory);
  engine::interrupt_handler = [] {
    note_rows();
    pg::check_interrupts();
  };
  // It is never destroyed: the end of the process frees more, and faster.
  static Pacer* pacer = nullptr;
  pg::entry([&] {
    pacer = new Pacer(lane);
    pacer->run();
  });
}
