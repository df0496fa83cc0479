#include "shared/own_writes.hpp"

#include <optional>
#include <utility>

#include "pg/compat.hpp"
#include "shared/clean_marks.hpp"

namespace live_views::shared {
namespace {

bool counting = true;
DdlScope running_ddl = DdlScope::none;

struct {
  DdlScope ddl = DdlScope::none;
  std::optional<Oid> launch;
  /// What `begin_commit` raised, for `finish_commit` to match.
  Database* database = nullptr;
  CounterSet raised;
  bool raised_everywhere = false;
} transaction;

/// Returns whether any counter is to be raised.
bool choose_counters(const Database& database) {
  bool any = transaction.ddl != DdlScope::none;
  transaction.raised = {};
  if (any) transaction.raised.add(CounterSet::kCatalog);
  own_writes().for_each([&](std::size_t counter) {
    if (database.counters[counter].watchers == 0) return;
    transaction.raised.add(counter);
    any = true;
  });
  if (synchronous_commit == SYNCHRONOUS_COMMIT_OFF) transaction.raised.add(CounterSet::kUnflushed);
  return any;
}

void finish_counting(Database& database, const CounterSet& raised) {
  LaneSet watchers = 0;
  raised.for_each([&](std::size_t index) {
    ++database.counters[index].finished;
    watchers |= database.counters[index].watchers;
  });
  for (Lane& lane : database.lanes) {
    const bool concerns_it = (watchers & lane.bit()) != 0 || raised.has(CounterSet::kCatalog);
    if (concerns_it && lane.idle && lane.idle.exchange(false)) lane.wake();
  }
}

void begin_commit() {
  if (transaction.ddl == DdlScope::cluster) {
    for (Database& database : databases()) ++database.counters[CounterSet::kCatalog].begun;
    transaction.raised_everywhere = true;
  }
  Database* database = find_database();
  if (database == nullptr || !choose_counters(*database)) return;
  transaction.database = database;
  transaction.raised.for_each([&](std::size_t counter) { ++database->counters[counter].begun; });
}

void note_prepare() {
  const uint64 own = U64FromFullTransactionId(GetTopFullTransactionId());
  for (Database& database : databases()) {
    const bool concerns_it = transaction.ddl == DdlScope::cluster ||
                             (database.oid == MyDatabaseId && choose_counters(database));
    uint64 newest = database.newest_prepared;
    while (concerns_it && newest < own &&
           !database.newest_prepared.compare_exchange_weak(newest, own)) {
    }
  }
}

void on_transaction_event(XactEvent event, void* /*argument*/) {
  if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE) return;
  if (!counting || !TransactionIdIsValid(GetTopTransactionIdIfAny())) return;
  if (event == XACT_EVENT_PRE_COMMIT) {
    begin_commit();
  } else {
    note_prepare();
  }
  destroy_clean_marks(transaction.ddl != DdlScope::none, own_writes);
}

/// This is the first callback that comes after a transaction has sent its invalidations and
/// released its locks.
void finish_commit(ResourceReleasePhase phase, bool committed, bool /*top_level*/, void* /*arg*/) {
  if (phase != RESOURCE_RELEASE_AFTER_LOCKS ||
      CurrentResourceOwner != TopTransactionResourceOwner) {
    return;
  }
  if (Database* database = std::exchange(transaction.database, nullptr)) {
    finish_counting(*database, transaction.raised);
  }
  if (std::exchange(transaction.raised_everywhere, false)) {
    CounterSet catalog;
    catalog.add(CounterSet::kCatalog);
    for (Database& database : databases()) finish_counting(database, catalog);
  }
  if (transaction.launch && committed) request_launch(*transaction.launch);
  transaction.launch.reset();
  transaction.ddl = running_ddl;
}

}  // namespace

void install_commit_callbacks() {
  RegisterXactCallback(on_transaction_event, nullptr);
  RegisterResourceReleaseCallback(finish_commit, nullptr);
}

void stop_counting_own_commits() { counting = false; }

CounterSet own_writes() {
  CounterSet written;
  pg::for_each_written_relation(
      [](Oid relation, void* set) {
        static_cast<CounterSet*>(set)->add(CounterSet::counter_of(relation));
      },
      &written);
  return written;
}

DdlScope begin_ddl(DdlScope scope) {
  transaction.ddl = std::max(transaction.ddl, scope);
  return std::exchange(running_ddl, std::max(running_ddl, scope));
}

void end_ddl(DdlScope outer) { running_ddl = outer; }

bool ran_ddl() { return transaction.ddl != DdlScope::none; }

void launch_at_commit(Oid database) {
  transaction.launch = transaction.launch.value_or(database) == database ? database : InvalidOid;
}

}  // namespace live_views::shared
