#include "worker/input/tables.hpp"

namespace live_views::worker {

using shared::CounterSet;

std::shared_ptr<Table> Tables::follow(Oid oid, pg::FileId file, bool is_live_view) {
  if (const auto known = tables_.find(file); known != tables_.end()) return known->second;
  auto table = std::make_shared<Table>(Table{oid, file, is_live_view});
  if (!is_live_view) {
    counters_.add(CounterSet::counter_of(oid));
    lane_.database->counters[CounterSet::counter_of(oid)].watchers |= lane_.bit();
    capture_.watch(file);
    find_early_writers(*table);
  }
  tables_.emplace(file, table);
  return table;
}

void Tables::find_early_writers(Table& table) {
  table.early_writers.find(table.oid);
  if (!table.is_ready()) written_early_.insert(table.file);
}

bool Tables::stop_waiting_for_writers() {
  bool leaves_some = false;
  std::erase_if(written_early_, [&](pg::FileId file) {
    EarlyWriters& writers = tables_.at(file)->early_writers;
    leaves_some = writers.stop_waiting() || leaves_some;
    return !writers.are_awaited() && !writers.has_rows();
  });
  return leaves_some;
}

void Tables::take_changes(const SnapshotData& snapshot) {
  capture_.take(snapshot, [&](const capture::RowRun& run) {
    if (RowRuns* changes = changes_of(run.file)) capture::append_run(*changes, run);
  });
  for (const pg::FileId file : written_early_) {
    const capture::Backlog early = tables_.at(file)->early_writers.take_ended(snapshot);
    if (!early.overflows.empty()) lose_changes(file);
    if (early.runs.empty()) continue;
    RowRuns& changes = *changes_of(file);
    changes.insert(changes.end(), early.runs.begin(), early.runs.end());
    remove_duplicates(changes);
  }
  for (const pg::FileId file : capture_.take_overflows()) lose_changes(file);
}

/// Some of the changes may be those of transactions that have not ended yet.
void Tables::lose_changes(pg::FileId file) {
  if (changes_of(file) == nullptr) return;
  tables_.at(file)->lost = true;
  find_early_writers(*tables_.at(file));
}

void Tables::search_for_early_rows(Step& step) {
  for (const pg::FileId file : written_early_) {
    Table& table = *tables_.at(file);
    if (table.is_ready()) continue;
    bool is_free = true;
    do {
      is_free = table.early_writers.search(table.oid, file);
    } while (is_free && !table.early_writers.is_searched() && step.has_time_left());
    step.step_again_by(step.clock + milliseconds(is_free ? 0 : 10));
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
      written_early_.erase(table.file);
    }
    return !used;
  });
  counters_.for_each([&](std::size_t counter) {
    if (!needed.has(counter)) lane_.database->counters[counter].watchers &= ~lane_.bit();
  });
  counters_ = needed;
}

}  // namespace live_views::worker
