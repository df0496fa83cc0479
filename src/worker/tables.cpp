#include "worker/tables.hpp"

#include "pg/guard.hpp"
#include "pg/maintenance.hpp"

namespace live_views::worker {

using shared::CounterSet;

std::shared_ptr<Table> Tables::follow(Oid oid, pg::FileId file, bool is_live_view) {
  if (const auto known = tables_.find(file); known != tables_.end()) return known->second;
  auto table = std::make_shared<Table>(Table{oid, file, is_live_view});
  if (!is_live_view) {
    counters_.add(CounterSet::counter_of(oid));
    lane_.database->counters[CounterSet::counter_of(oid)].watchers |= lane_.bit();
    capture_.watch(file);
    find_early_writers(table);
  }
  tables_.emplace(file, table);
  return table;
}

void Tables::find_early_writers(const std::shared_ptr<Table>& table) {
  LOCKTAG tag;
  SET_LOCKTAG_RELATION(tag, MyDatabaseId, table->oid);
  int count = 0;
  VirtualTransactionId* holders =
      pg::call([&] { return GetLockConflicts(&tag, ShareLock, &count); });
  table->early_writers.assign(holders, holders + count);
  pfree(holders);
  std::erase_if(table->early_writers, pg::is_vacuum);
  if (!table->is_ready()) not_ready_.push_back(table);
}

void Tables::forget_ended_writers() {
  std::erase_if(not_ready_, [](const std::weak_ptr<Table>& entry) {
    const std::shared_ptr<Table> table = entry.lock();
    if (!table) return true;
    std::erase_if(table->early_writers, [](VirtualTransactionId writer) {
      return pg::call([&] { return VirtualXactLock(writer, false); });
    });
    return table->is_ready();
  });
}

void Tables::take_changes(const SnapshotData& snapshot) {
  capture_.take(snapshot, [&](const capture::RowRun& run) {
    if (RowRuns* changes = changes_of(run.file)) capture::append_run(*changes, run);
  });
  for (const pg::FileId file : capture_.take_overflows()) {
    if (changes_of(file) == nullptr) continue;
    tables_.at(file)->lost = true;
    find_early_writers(tables_.at(file));
  }
}

RowRuns* Tables::changes_of(pg::FileId file) {
  const auto found = tables_.find(file);
  if (found == tables_.end()) return nullptr;
  Table& table = *found->second;
  if (table.changes.empty()) changed_.push_back(&table);
  return &table.changes;
}

void Tables::end_step() {
  for (Table* table : changed_) {
    table->changes = RowRuns();
    table->lost = false;
  }
  changed_.clear();
}

void Tables::release_unused() {
  CounterSet needed = CounterSet::common();
  erase_if(tables_, [&](const auto& entry) {
    const Table& table = *entry.second;
    const bool used = entry.second.use_count() > 1;
    if (table.is_live_view) return !used;
    if (used) {
      needed.add(CounterSet::counter_of(table.oid));
    } else {
      capture_.unwatch(table.file);
    }
    return !used;
  });
  counters_.for_each([&](std::size_t counter) {
    if (!needed.has(counter)) lane_.database->counters[counter].watchers &= ~lane_.bit();
  });
  counters_ = needed;
}

}  // namespace live_views::worker
