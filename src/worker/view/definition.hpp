#pragma once

#include <functional>
#include <map>

#include "catalog/inputs.hpp"
#include "eval/environment.hpp"
#include "worker/input/catalog_changes.hpp"
#include "worker/input/tables.hpp"

namespace live_views::worker {

/// What a view was built from, kept across transactions.
class Definition {
 public:
  /// The caller holds the locks that found `inputs`.
  Definition(Relation view, const catalog::Inputs& inputs, Tables& tables);

  uint64 fingerprint() const { return fingerprint_; }
  uint64 shape() const { return shape_; }
  bool uses_clock() const { return uses_clock_ || parses_clock_word_; }
  const std::shared_ptr<eval::Environment>& environment() const { return environment_; }
  const std::vector<std::shared_ptr<Table>>& tables() const { return tables_; }
  /// The table itself, or its partitions. Throws if they have changed since the analysis.
  std::vector<std::shared_ptr<Table>> heaps_of(Oid table) const;
  /// Zero unless it reads a foreign table.
  TimestampTz refresh_interval() const { return refresh_interval_; }
  const shared::CounterSet& counters() const { return counters_; }
  /// On no clock, foreign table or other live view.
  bool depends_only_on_tables() const {
    return !uses_clock() && refresh_interval_ == 0 &&
           std::ranges::none_of(tables_, &Table::is_live_view);
  }

  bool is_invalidated_by(const CatalogChanges& changes) const;
  /// Takes the locks that an analysis needs. Throws at once if one is not free.
  void lock_relations() const;
  /// Runs the query by the server's executor. If that shows that it reads the clock after all, this
  /// notes it and throws as for a lock that is not free, so that the caller tries again.
  void run_query(const catalog::Inputs& inputs, const std::function<void(engine::Row)>& visit);
  /// For when no row can hold such text any longer.
  void forget_clock_words() { parses_clock_word_ = false; }

 private:
  uint64 fingerprint_;
  uint64 shape_;
  TimestampTz refresh_interval_;
  bool uses_clock_;
  /// Some row holds text such as 'now'.
  bool parses_clock_word_ = false;
  bool uses_objects_;
  std::vector<Oid> relations_;
  std::multimap<Oid, std::shared_ptr<Table>> partitions_;
  /// In the order of their OIDs.
  std::vector<std::shared_ptr<Table>> tables_;
  shared::CounterSet counters_;
  std::shared_ptr<eval::Environment> environment_;
};

}  // namespace live_views::worker
