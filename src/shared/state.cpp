#include "shared/state.hpp"

#include <new>

#include "shared/options.hpp"

extern "C" {
#include "storage/shmem.h"
}

namespace live_views::shared {
namespace {

constexpr const char* kName = "live_views";

struct Launcher {
  std::atomic<Latch*> latch;
  std::array<Oid, 64> requests;
  std::size_t request_count;
};

shmem_request_hook_type next_request_hook = nullptr;
shmem_startup_hook_type next_startup_hook = nullptr;

LWLock* state_lock = nullptr;
Launcher* launcher = nullptr;
Database* database_array = nullptr;
HTAB* view_table = nullptr;

/// A database that is maintained takes two processes. The rest are for those that wait for some.
std::size_t database_count() { return max_worker_processes / 2 + 8; }

std::size_t fixed_size() {
  return MAXALIGN(sizeof(Launcher)) +
         database_count() * (sizeof(Database) + StepSnapshot::storage_size());
}

void request_memory() {
  if (next_request_hook != nullptr) next_request_hook();
  RequestAddinShmemSpace(fixed_size() + hash_estimate_size(options.max_views, sizeof(View)));
  RequestNamedLWLockTranche(kName, 1);
}

void initialize_fixed() {
  new (launcher) Launcher();
  char* storage = reinterpret_cast<char*>(database_array + database_count());
  for (Database& database : databases()) {
    new (&database) Database();
    ConditionVariableInit(&database.stepped);
    database.step_snapshot.initialize(storage);
    storage += StepSnapshot::storage_size();
  }
}

void attach_memory() {
  if (next_startup_hook != nullptr) next_startup_hook();
  LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
  state_lock = &GetNamedLWLockTranche(kName)->lock;
  bool found = false;
  char* memory = static_cast<char*>(ShmemInitStruct(kName, fixed_size(), &found));
  launcher = reinterpret_cast<Launcher*>(memory);
  database_array = reinterpret_cast<Database*>(memory + MAXALIGN(sizeof(Launcher)));
  if (!found) initialize_fixed();
  HASHCTL layout{};
  layout.keysize = sizeof(View::Key);
  layout.entrysize = sizeof(View);
  view_table = ShmemInitHash("live_views views", options.max_views, options.max_views, &layout,
                             HASH_ELEM | HASH_BLOBS);
  LWLockRelease(AddinShmemInitLock);
}

View* search_views(Oid view, HASHACTION action) {
  const View::Key key{MyDatabaseId, view};
  return static_cast<View*>(hash_search(view_table, &key, action, nullptr));
}

void copy_text(std::span<char> target, const char* text) {
  const int room = static_cast<int>(target.size()) - 1;
  strlcpy(target.data(), text, pg_mbcliplen(text, static_cast<int>(strlen(text)), room) + 1);
}

}  // namespace

void Failure::set(int code, const char* text, const char* advice) {
  sqlstate = code;
  copy_text(message, text);
  copy_text(hint, advice);
}

void Database::wake_dataflow() const {
  if (Latch* latch = dataflow_latch) SetLatch(latch);
}

void Database::request_step() {
  if (!step_wanted.exchange(true)) wake_dataflow();
}

bool Database::is_quiet(const CounterSet& watched) const {
  bool quiet = newest_prepared == covered_prepared;
  watched.for_each([&](std::size_t index) {
    quiet = quiet && counters[index].begun == counters[index].covered;
  });
  return quiet;
}

const char* phase_name(Phase phase) {
  static constexpr std::array kNames = {"starting", "loading",     "live",  "behind",
                                        "error",    "unpopulated", "paused"};
  return kNames[static_cast<std::size_t>(phase)];
}

void install_state() {
  next_request_hook = shmem_request_hook;
  shmem_request_hook = request_memory;
  next_startup_hook = shmem_startup_hook;
  shmem_startup_hook = attach_memory;
}

LWLock* lock() { return state_lock; }

std::span<Database> databases() { return {database_array, database_count()}; }

Database* find_database(Oid database) {
  if (!OidIsValid(database)) return nullptr;
  for (Database& entry : databases()) {
    if (entry.oid == database) return &entry;
  }
  return nullptr;
}

Database* claim_database(Oid database) {
  for (Database& entry : databases()) {
    if (OidIsValid(entry.oid)) continue;
    entry.has_views = false;
    entry.failure = {};
    entry.oid = database;
    return &entry;
  }
  return nullptr;
}

View* find_view(Oid view) { return search_views(view, HASH_FIND); }

View* add_view(Oid view) {
  if (View* existing = find_view(view)) return existing;
  View* added = has_room_for_view() ? search_views(view, HASH_ENTER_NULL) : nullptr;
  return added == nullptr ? nullptr : new (added) View{{MyDatabaseId, view}, {}, {}, {}};
}

void remove_view(Oid view) { search_views(view, HASH_REMOVE); }

void remove_all_views(Oid database) {
  HASH_SEQ_STATUS scan;
  hash_seq_init(&scan, view_table);
  while (auto* view = static_cast<View*>(hash_seq_search(&scan))) {
    if (view->key.database == database) hash_search(view_table, &view->key, HASH_REMOVE, nullptr);
  }
}

bool has_room_for_view() { return hash_get_num_entries(view_table) < options.max_views; }

void request_launch(Oid database) {
  LWLockAcquire(state_lock, LW_EXCLUSIVE);
  const std::span requests(launcher->requests.data(), launcher->request_count);
  if (requests.size() == launcher->requests.size()) {
    requests.back() = InvalidOid;
  } else if (std::ranges::find(requests, database) == requests.end()) {
    launcher->requests[launcher->request_count++] = database;
  }
  LWLockRelease(state_lock);
  if (Latch* latch = launcher->latch) SetLatch(latch);
}

bool take_launch_request(Oid* database) {
  LWLockAcquire(state_lock, LW_EXCLUSIVE);
  const bool found = launcher->request_count > 0;
  if (found) *database = launcher->requests[--launcher->request_count];
  LWLockRelease(state_lock);
  return found;
}

void set_launcher_latch(Latch* latch) { launcher->latch = latch; }

}  // namespace live_views::shared
