#include "worker/view/definition.hpp"

#include "catalog/live_view.hpp"
#include "catalog/saved_settings.hpp"
#include "eval/relation_rows.hpp"
#include "pg/list.hpp"
#include "shared/options.hpp"
#include "worker/step/locks.hpp"
#include "worker/step/watchdog.hpp"

extern "C" {
#include "catalog/partition.h"
#include "utils/plancache.h"
}

namespace live_views::worker {
namespace {

/// Views can share operators only if they share the environment.
std::shared_ptr<eval::Environment> environment_for(Oid owner, const std::string& settings) {
  static std::map<std::pair<Oid, std::string>, std::weak_ptr<eval::Environment>> known;
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  auto& entry = known[{owner, settings}];
  auto environment = entry.lock();
  if (!environment) entry = environment = std::make_shared<eval::Environment>(owner, settings);
  return environment;
}

Oid oid_of(const std::shared_ptr<Table>& table) { return table->oid; }

}  // namespace

Definition::Definition(Relation view, const catalog::Inputs& inputs, Tables& tables)
    : fingerprint_(inputs.fingerprint()),
      shape_(inputs.shape),
      refresh_interval_(inputs.has_foreign_tables ? milliseconds(shared::options.refresh_interval)
                                                  : 0),
      uses_clock_(inputs.uses_clock),
      uses_objects_(inputs.types != NIL || inputs.functions != NIL),
      environment_(environment_for(view->rd_rel->relowner, pg::call([&] {
                                     return catalog::saved_settings(RelationGetRelid(view));
                                   }))) {
  for (const Oid relation : pg::Each<Oid>(inputs.relations)) relations_.push_back(relation);
  for (const Oid table : pg::Each<Oid>(inputs.tables)) {
    tables_.push_back(tables.follow(table, pg::call([&] { return catalog::current_file(table); }),
                                    pg::call([&] { return catalog::is_live_view(table); })));
    counters_.add(shared::CounterSet::counter_of(table));
    const List* ancestors = pg::call(
        [&] { return get_rel_relispartition(table) ? get_partition_ancestors(table) : NIL; });
    for (const Oid ancestor : pg::Each<Oid>(ancestors))
      partitions_.emplace(ancestor, tables_.back());
  }
  std::ranges::sort(tables_, {}, oid_of);
}

std::vector<std::shared_ptr<Table>> Definition::heaps_of(Oid table) const {
  const auto found = std::ranges::lower_bound(tables_, table, {}, oid_of);
  if (found != tables_.end() && oid_of(*found) == table) return {*found};
  std::vector<std::shared_ptr<Table>> heaps;
  for (auto [entry, end] = partitions_.equal_range(table); entry != end; ++entry) {
    heaps.push_back(entry->second);
  }
  if (heaps.empty()) {
    throw pg::Error(ERRCODE_LOCK_NOT_AVAILABLE, "a table joined the view while it was planned");
  }
  return heaps;
}

bool Definition::is_invalidated_by(const CatalogChanges& changes) const {
  return (changes.objects && uses_objects_) ||
         std::ranges::any_of(relations_, [&](Oid relation) { return changes.touch(relation); });
}

void Definition::lock_relations() const {
  for (const Oid relation : relations_) lock_at_once(relation, AccessShareLock);
}

void Definition::run_query(const catalog::Inputs& inputs,
                           const std::function<void(engine::Row)>& visit) {
  const bool watches = !uses_clock();
  // What a parallel worker parses would go unseen.
  const bool is_serial = watches && (inputs.parses_times || inputs.unparsed_bodies != NIL);
  if (watches) pg::call(eval::watch_clock_words);
  std::exception_ptr error;
  try {
    eval::query_rows(inputs, is_serial ? 0 : CURSOR_OPT_PARALLEL_OK, visit);
  } catch (...) {
    error = std::current_exception();
  }
  if (eval::stop_watching_clock_words()) {
    parses_clock_word_ = true;
    throw pg::Error(ERRCODE_LOCK_NOT_AVAILABLE, "the view has read the clock");
  }
  // A procedural body's plan would keep the value of such a word, and hide it from the operators.
  if (!watches && inputs.unparsed_bodies != NIL) ResetPlanCache();
  if (error) std::rethrow_exception(error);
}

}  // namespace live_views::worker
