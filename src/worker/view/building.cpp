// Keeps a view's operators in line with the catalogs.

#include "catalog/live_view.hpp"
#include "catalog/table_guard.hpp"
#include "plan/compile_view.hpp"
#include "shared/clean_marks.hpp"
#include "worker/store/view_access.hpp"
#include "worker/view/view.hpp"

namespace live_views::worker {
namespace {

scan::PlanParts compile(const catalog::Inputs& inputs, const Definition& definition) {
  const catalog::NoTablesScope planner_folds_functions;
  return plan::compile_view(inputs, definition.environment());
}

}  // namespace

void View::end_backoff() {
  state_ = retry_now(std::move(state_));
  Attempts* attempts = attempts_of(state_);
  if (attempts != nullptr && attempts->obstacle && !attempts->obstacle->is_duplicate()) {
    attempts->obstacle = nullptr;
  }
}

void View::note_catalog_changes(const CatalogChanges& changes) {
  // This is how `resume`, REFRESH and the drop of an index make themselves known.
  if (changes.relations.contains(oid_)) end_backoff();
  is_invalidated_ = is_invalidated_ || changes.touch(oid_) || as<Invalid>() != nullptr ||
                    (definition() != nullptr && definition()->is_invalidated_by(changes));
}

bool View::check_catalogs(Step& step) {
  if (!needs_check()) return false;
  if (definition() == nullptr && !step.has_time_left()) {
    step.step_again_by(step.clock);
    return false;
  }
  const DefinitionPtr before = definition_of(state_);
  const Turn turn(status_.counters, blocks_to_reload());
  const ShortLockWaits short_waits;
  const auto error = with_short_locks([&] { analyze(step); });
  if (error && diagnose(*error).is_delay()) {
    step.step_again_soon();
    return definition_of(state_) != before;
  }
  is_invalidated_ = false;
  has_news_ = true;
  if (error)
    enter(analysis_failed(state_, diagnose(*error), failures_, GetCurrentTimestamp()), step);
  Attempts* attempts = attempts_of(state_);
  if (attempts != nullptr && attempts->failure) attempts->is_needed = true;
  return definition_of(state_) != before || as<Dropped>() != nullptr;
}

void View::analyze(const Step& step) {
  const auto exists = [&] { return pg::call([&] { return catalog::is_live_view(oid_); }); };
  if (exists()) lock_at_once(oid_, AccessShareLock);
  if (!exists()) {
    state_ = Dropped();
    return;
  }
  as_owner(oid_, [&](Relation view) {
    if (!RelationIsPopulated(view)) {
      state_ = Unpopulated();
    } else if (pg::call([&] { return catalog::is_paused(oid_); })) {
      state_ = Paused();
    } else {
      if (definition() != nullptr) definition()->lock_relations();
      if (!keep_up(view, step)) build(view, step);
    }
  });
}

/// Returns false if the view has to be built.
bool View::keep_up(Relation view, const Step& step) {
  if (definition() == nullptr || as<Unbuilt>() != nullptr) return false;
  const catalog::Inputs inputs = pg::call([&] { return catalog::analyze_view(view); });
  const bool is_same = definition()->fingerprint() == inputs.fingerprint();
  Operators* own = operators();
  if (own == nullptr) return is_same;
  if (!is_same)
    return definition()->shape() == inputs.shape && follow_partitions(view, inputs, step);
  if (own->dataflow.could_use_new_index()) return false;
  own->stored->reconsider_index();
  if (as<Incremental>() != nullptr && !own->stored->is_read()) {
    state_ = resume_loading(state_, definition_of(state_));
  }
  return true;
}

bool View::follow_partitions(Relation view, const catalog::Inputs& inputs, const Step& step) {
  // An error leaves the operators half changed, and then they must be gone.
  const ViewState before = std::exchange(state_, start_over(state_));
  auto changed = std::make_shared<Definition>(view, inputs, tables_);
  try {
    if (!operators_of(before)->dataflow.follow_partitions(compile(inputs, *changed), *changed,
                                                          step))
      return false;
  } catch (const eval::NotIncremental&) {
    return false;
  }
  state_ = resume_loading(before, std::move(changed));
  last_input_step_ = step.number;
  return true;
}

void View::build(Relation view, const Step& step) {
  state_ = start_over(state_);
  const catalog::Inputs inputs = pg::call([&] { return catalog::analyze_view(view); });
  if (definition() != nullptr && definition()->fingerprint() != inputs.fingerprint())
    failures_.reset();
  Unbuilt unbuilt = std::get<Unbuilt>(state_);
  unbuilt.definition = std::make_shared<Definition>(view, inputs, tables_);
  const Definition& defined = *unbuilt.definition;
  const std::optional<shared::CleanMark> mark = shared::find_clean_mark(oid_);
  const bool is_marked = mark && mark->fingerprint == defined.fingerprint();
  if (!is_marked) shared::discard_clean_mark(oid_);
  try {
    auto built = std::make_shared<Operators>(compile(inputs, defined), defined, oid_, step);
    // Failing rows are counted as they are loaded.
    if (is_marked && mark->has_no_failing_rows) built->dataflow.defer_loads();
    state_ = start_loading(unbuilt, std::move(built), step.number + 1, is_marked);
  } catch (const eval::NotIncremental& construct) {
    state_ = start_recomputing(unbuilt, construct.what(), step.number + 1, is_marked);
  }
}

}  // namespace live_views::worker
