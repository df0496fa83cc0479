#pragma once

#include "worker/store/notice_keeper.hpp"
#include "worker/store/view_write.hpp"
#include "worker/view/dataflow.hpp"
#include "worker/view/state.hpp"

namespace live_views::worker {

/// A view's operators, and the rows that their output is written to.
struct Operators {
  Operators(const scan::PlanParts& plan, const Definition& definition, Oid view, const Step& step)
      : dataflow(plan, definition, step), stored(std::make_shared<StoredRows>(view)) {}

  Dataflow dataflow;
  std::shared_ptr<StoredRows> stored;
};

/// The maintenance of one live view. Whatever goes wrong with it becomes its state, and no other's.
///
/// Each step calls the methods from `check_catalogs` to `finish`, each for many views before the
/// next.
class View {
 public:
  View(Oid oid, Tables& tables) : oid_(oid), tables_(tables) {}

  void note_catalog_changes(const CatalogChanges& changes);
  /// If it has been invalidated, compares the view with the catalogs, and builds it anew if they
  /// differ. Returns whether it may have other tables now.
  bool check_catalogs(Step& step);
  /// Lets go of the operators if the step changes so much that recomputing is cheaper.
  void weigh_changes(Step& step);
  void feed_tables(Step& step);
  /// Returns what is to be written to the stored rows, or null. The inner views have finished.
  ViewWrite* prepare(Step& step);
  /// Once that write has been tried.
  void finish(Step& step);

  /// Lets go of the operators, and builds them anew in the next step.
  void rebuild(Step& step) { enter(start_over(state_), step); }
  /// Someone may have removed the cause of a failure.
  void end_backoff();
  /// The live views that it reads.
  void set_inner_views(std::vector<const View*> views) { inner_views_ = std::move(views); }

  Oid oid() const { return oid_; }
  template <class State>
  const State* as() const {
    return std::get_if<State>(&state_);
  }
  /// Each is null in the states that have none.
  const Definition* definition() const { return definition_of(state_).get(); }
  Operators* operators() const { return operators_of(state_).get(); }
  std::span<const std::shared_ptr<Table>> tables() const;
  uint64 blocks_to_reload() const;

  bool needs_check() const { return is_invalidated_ || as<Unbuilt>() != nullptr; }
  /// Its operators may stand for another state of the catalogs or the tables than the step's.
  bool is_out_of_step() const;
  /// It needs no step until the catalogs, its tables or its inner views change.
  bool is_at_rest() const;

  const shared::ViewStatus& status() const { return status_; }
  /// The last error, until an attempt succeeds. Otherwise null.
  const pg::Error* error() const;
  /// Its status has changed since it was published.
  bool has_news() const { return has_news_; }
  void forget_news() { has_news_ = false; }

 private:
  using Phase = shared::Phase;

  // building.cpp
  void analyze(const Step& step);
  bool keep_up(Relation view, const Step& step);
  bool follow_partitions(Relation view, const catalog::Inputs& inputs, const Step& step);
  void build(Relation view, const Step& step);

  // advancing.cpp. These may change the state, which ends the life of the one that they are given.
  Phase advance(Unbuilt& state, Step& step);
  Phase advance(Loading& state, Step& step);
  Phase advance(Incremental& state, Step& step);
  Phase advance(Recomputing& state, Step& step);
  Phase advance(Failed& state, Step& step);
  Phase advance(Invalid& state, Step& step);
  Phase advance(Moving& state, Step& step);
  static Phase advance(Paused& /*state*/, Step& /*step*/) { return Phase::paused; }
  static Phase advance(Unpopulated& /*state*/, Step& /*step*/) { return Phase::unpopulated; }
  static Phase advance(Dropped& /*state*/, Step& /*step*/) { return Phase::starting; }
  std::optional<Phase> run_operators(Dataflow& dataflow, Step& step);
  std::optional<Phase> wait_for_sources(const Dataflow& dataflow, Step& step);
  std::optional<Phase> read_stored_rows(Operators& operators, Step& step);
  std::optional<Phase> wait_for_inner_views(const Step& step);
  void use_clean_mark(Loading& state, const Step& step);
  bool clock_has_ticked(Step& step) const;
  bool tables_have_changed(const Step& step);
  bool can_read_tables(uint64 first_step, Step& step) const;

  // storing.cpp
  bool may_attempt(const Attempts& attempts, const Step& step) const;
  ViewWrite& begin_write(std::shared_ptr<StoredRows> stored, std::shared_ptr<RowQueue> changes);
  void begin_recomputed_write();
  Phase conclude_write(Step& step);
  Phase phase_of(const Attempts& attempts, Step& step) const;

  // view.cpp
  Phase enter(ViewState state, Step& step);
  Phase fail_operators(const pg::Error& error, Step& step);
  shared::Clock clock() const;
  void update_status(const Step& step);

  Oid oid_;
  Tables& tables_;
  std::vector<const View*> inner_views_;
  ViewState state_;
  Backoff failures_;
  /// The catalogs may have changed under it.
  bool is_invalidated_ = false;
  uint64 last_input_step_ = 0;

  // Of the step under way.
  Phase phase_ = Phase::starting;
  std::optional<ViewWrite> write_;
  /// That of an inner view or a foreign table.
  std::optional<pg::Error> input_error_;

  shared::ViewStatus status_;
  NoticeKeeper notice_{oid_};
  bool has_news_ = true;
};

}  // namespace live_views::worker
