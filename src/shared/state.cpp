#include "shared/state.hpp"

#include <new>
#include <utility>

#include "pg/shared_memory.hpp"
#include "shared/options.hpp"

namespace live_views::shared {
namespace {

constexpr const char* kName = "live_views";

struct Launcher {
  std::atomic<Latch*> latch;
  std::array<Oid, 64> requests;
  std::size_t request_count;
};

LWLock* state_lock = nullptr;
Launcher* launcher = nullptr;
Database* database_array = nullptr;
HTAB* view_table = nullptr;

/// A database that is maintained takes two processes. The rest are for those that wait for some.
std::size_t database_count() { return max_worker_processes / 2 + 8; }

std::size_t lane_count() { return options.max_workers + 1; }

std::size_t fixed_size() {
  constexpr std::size_t kJointRecords = 2;
  return MAXALIGN(sizeof(Launcher)) +
         database_count() * (sizeof(Database) + lane_count() * sizeof(Lane) +
                             (lane_count() + kJointRecords) * StepSnapshot::storage_size());
}

void request_memory() {
  RequestAddinShmemSpace(fixed_size() + hash_estimate_size(options.max_views, sizeof(View)));
  RequestNamedLWLockTranche(kName, 1);
}

void initialize_fixed() {
  new (launcher) Launcher();
  char* storage = reinterpret_cast<char*>(database_array + database_count());
  const auto take = [&](std::size_t size) { return std::exchange(storage, storage + size); };
  const auto initialize = [&](StepRecord& record) {
    record.snapshot.initialize(take(StepSnapshot::storage_size()));
  };
  for (Database& database : databases()) {
    new (&database) Database();
    ConditionVariableInit(&database.stepped);
    initialize(database.joint.under_way);
    initialize(database.joint.last);
    database.lanes = {reinterpret_cast<Lane*>(take(lane_count() * sizeof(Lane))), lane_count()};
    for (Lane& lane : database.lanes) {
      new (&lane) Lane();
      lane.database = &database;
      lane.number = &lane - database.lanes.data();
      initialize(lane.last_step);
    }
  }
}

void attach_memory() {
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
}

View* search_views(Oid view, HASHACTION action) {
  const View::Key key{MyDatabaseId, view};
  return static_cast<View*>(hash_search(view_table, &key, action, nullptr));
}

}  // namespace

const char* phase_name(Phase phase) {
  static constexpr std::array kNames = {"starting", "loading",     "live",  "behind",
                                        "error",    "unpopulated", "paused"};
  return kNames[static_cast<std::size_t>(phase)];
}

void install_state() { pg::reserve_shared_memory<request_memory, attach_memory>(); }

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
    for (Lane& lane : entry.lanes) lane.has_views = false;
    entry.no_free_worker_at = 0;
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
  return added == nullptr ? nullptr : new (added) View{{MyDatabaseId, view}, {}, {}, {}, 0, 0};
}

void remove_view(const View& view) { hash_search(view_table, &view.key, HASH_REMOVE, nullptr); }

void for_each_view(Oid database, void (*visit)(View& view, void* argument), void* argument) {
  HASH_SEQ_STATUS scan;
  hash_seq_init(&scan, view_table);
  while (auto* view = static_cast<View*>(hash_seq_search(&scan))) {
    if (view->key.database == database) visit(*view, argument);
  }
}

bool is_own_view(Oid view) {
  LWLockAcquire(state_lock, LW_SHARED);
  const View* found = find_view(view);
  const uint8 lane = found == nullptr ? 0 : found->lane;
  LWLockRelease(state_lock);
  return lane == own_lane->number;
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
  wake_launcher();
}

bool take_launch_request(Oid* database) {
  LWLockAcquire(state_lock, LW_EXCLUSIVE);
  const bool found = launcher->request_count > 0;
  if (found) *database = launcher->requests[--launcher->request_count];
  LWLockRelease(state_lock);
  return found;
}

void set_launcher_latch(Latch* latch) { launcher->latch = latch; }

void wake_launcher() {
  if (Latch* latch = launcher->latch) SetLatch(latch);
}

}  // namespace live_views::shared
