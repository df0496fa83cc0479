// Keeps a view's operators in line with the catalogs.

#include "catalog/live_view.hpp"
#include "catalog/table_guard.hpp"
#include "pg/subtransaction.hpp"
#include "plan/compile_view.hpp"
#include "worker/step/errors.hpp"
#include "worker/step/locks.hpp"
#include "worker/view/view.hpp"

namespace live_views::worker {
namespace {

engine::OperatorPtr compile(const catalog::Inputs& inputs, const Definition& definition) {
  const catalog::NoTablesScope planner_folds_functions;
  return plan::compile_view(inputs, definition.environment());
}

}  // namespace

void View::note_catalog_changes(const CatalogChanges& changes) {
  in_doubt_ = in_doubt_ || changes.touch(oid_) ||
              (definition_ ? definition_->is_put_in_doubt_by(changes) : !dormant_);
}

bool View::examine(Step& step) {
  if (!in_doubt_) return false;
  if (!definition_ && !step.has_time_left()) {
    step.step_again_by(step.clock);
    return false;
  }
  note_progress();
  const ShortLockWaits short_waits;
  bool rebuilt = false;
  // Rolling back frees the locks, of which a step that examines all views would hold too many.
  auto error = pg::try_in_subtransaction([&] { analyze(step, rebuilt); }, pg::Ending::roll_back);
  if (error && is_lock_conflict(*error)) {
    must_rebuild_ = must_rebuild_ || rebuilt;
    step.step_again_soon();
    return rebuilt;
  }
  if (!error && must_rebuild_) return examine(step);
  in_doubt_ = false;
  has_news_ = true;
  stale_ = stale_ || error_.has_value();
  if (!error) return rebuilt;
  discard();
  retry_at_ = may_pass_by_itself(*error) ? step.clock + kRetryInterval : 0;
  error_ = std::move(error);
  return true;
}

void View::analyze(const Step& step, bool& rebuilt) {
  const auto exists = [&] { return pg::call([&] { return catalog::is_live_view(oid_); }); };
  if (exists()) lock_at_once(oid_, AccessShareLock);
  if (!exists()) {
    dropped_ = rebuilt = true;
    return discard();
  }
  as_owner(oid_, [&](Relation view) {
    const bool paused = pg::call([&] { return catalog::is_paused(oid_); });
    if (paused || !RelationIsPopulated(view)) {
      rebuilt = true;
      discard();
      dormant_ = RelationIsPopulated(view) ? Phase::paused : Phase::unpopulated;
      return;
    }
    if (definition_) definition_->lock_relations();
    const catalog::Inputs inputs = pg::call([&] { return catalog::analyze_view(view); });
    const bool same = definition_ && definition_->fingerprint() == inputs.fingerprint();
    if (same && !must_rebuild_ && !(dataflow_ && dataflow_->could_use_new_index())) {
      if (dataflow_) stored_->reconsider_index();
      return;
    }
    if (!same && !must_rebuild_ && dataflow_ && definition_->shape() == inputs.shape) {
      rebuilt = true;
      return follow_partitions(view, inputs, step);
    }
    if (!same) {
      why_recomputed_.clear();
      dataflow_failed_at_ = 0;
      timeouts_ = 0;
    }
    rebuilt = true;
    discard();
    defined_at_ = step.number;
    build(view, inputs, step);
    look_for_voucher();
  });
}

void View::follow_partitions(Relation view, const catalog::Inputs& inputs, const Step& step) {
  Definition changed(view, inputs, tables_);
  engine::OperatorPtr root;
  try {
    root = compile(inputs, changed);
  } catch (const eval::NotIncremental&) {
    root = nullptr;
  }
  must_rebuild_ = root == nullptr || !dataflow_->follow_partitions(root, changed, step);
  definition_ = std::move(changed);
  input_at_ = step.number;
  stale_ = true;
  bridged_ = false;
}

void View::build(Relation view, const catalog::Inputs& inputs, const Step& step) {
  definition_.emplace(view, inputs, tables_);
  if (!why_recomputed_.empty()) return;
  try {
    dataflow_ = std::make_unique<Dataflow>(compile(inputs, *definition_), *definition_, step);
    stored_.emplace(oid_);
  } catch (const eval::NotIncremental& construct) {
    why_recomputed_ = construct.what();
  }
}

void View::discard() {
  dataflow_.reset();
  stored_.reset();
  definition_.reset();
  dormant_.reset();
  error_.reset();
  must_rebuild_ = runs_away_ = bridged_ = has_voucher_ = false;
  stale_ = true;
  rest_until_ = retry_at_ = 0;
}

void View::start_over(Step& step) {
  dataflow_.reset();
  in_doubt_ = must_rebuild_ = true;
  step.step_again_by(step.clock);
}

}  // namespace live_views::worker
