#pragma once

#include <map>
#include <set>

#include "worker/view/view.hpp"

namespace live_views::worker {

/// The live views of one lane.
class Views {
 public:
  Views(Tables& tables, subscribe::Publisher& publisher) : tables_(tables), publisher_(publisher) {}

  /// Takes each view to the step's snapshot, inner ones first.
  void advance(Step& step);
  /// Once the step has committed. The caller holds the shared state's lock.
  void publish();
  /// Once the step is published.
  void clean_up(const Step& step);

  bool empty() const { return views_.empty(); }
  const View* find(Oid view) const;
  /// How many views use each operator.
  std::map<const engine::Operator*, int> count_users() const;

 private:
  struct Entry {
    View* view;
    /// The longest chain of live views under it.
    int depth;
  };

  bool add(Oid view, Step& step);
  void find_new_views(const CatalogChanges& changes, Step& step);
  void check_catalogs(Step& step);
  void check_settings();
  void watch_for_stalls(const shared::CounterSet& of_several) const;
  void feed_tables(Step& step);
  void store(Step& step);
  bool take_arrivals(Step& step);
  void send_off_leavers();
  void put_in_order();
  void activate_readers_of(Oid table);
  void merge_loaded_views();

  Tables& tables_;
  subscribe::Publisher& publisher_;
  SharedDataflow shared_;
  std::map<Oid, View> views_;
  /// By depth, so each comes after its inner views.
  std::vector<Entry> order_;
  /// These hold positions in that order. A step visits only the active views.
  std::multimap<Oid, std::size_t> readers_;
  std::set<std::size_t> active_;
  std::vector<Oid> dropped_;
  /// Found in the catalogs, and not yet given a lane.
  std::set<Oid> unplaced_;
  std::vector<Oid> leavers_;
  View never_live_{InvalidOid, tables_};
  /// Those that more than one view watches.
  shared::CounterSet shared_counters_;
  TimestampTz settings_loaded_at_ = PgReloadTime;
  TimestampTz release_tables_at_ = 0;
};

}  // namespace live_views::worker
