#include "worker/view.hpp"

#include "catalog/live_view.hpp"
#include "catalog/saved_settings.hpp"
#include "catalog/table_guard.hpp"
#include "pg/subtransaction.hpp"
#include "plan/compile_view.hpp"
#include "worker/unlimited_memory.hpp"

namespace live_views::worker {
namespace {

/// After an error a view rests longer than usual, since the next attempt will likely fail too.
constexpr int kRestAfterError = 10;
constexpr TimestampTz kRetryInterval = milliseconds(5000);
constexpr TimestampTz kClockTick = milliseconds(100);
constexpr TimestampTz kRecomputedClockTick = milliseconds(1000);
/// Operators that fail twice within this time are given up.
constexpr TimestampTz kProbation = milliseconds(600'000);

/// Others stand until the rows or the catalogs change.
bool may_pass_by_itself(const pg::Error& error) {
  const int category = ERRCODE_TO_CATEGORY(error.sqlstate());
  return category == ERRCODE_INSUFFICIENT_RESOURCES || category == ERRCODE_OPERATOR_INTERVENTION ||
         category == ERRCODE_SYSTEM_ERROR || category == ERRCODE_INTERNAL_ERROR;
}

pg::Error explain_timeout(const pg::Error& error) {
  if (error.sqlstate() != ERRCODE_QUERY_CANCELED) return error;
  return {error.sqlstate(),
          "maintenance was canceled, or made no progress within live_views.timeout", "",
          "Simplify the view's query, or raise the setting."};
}

engine::OperatorPtr compile(const catalog::Inputs& inputs, const Definition& definition) {
  const catalog::NoTablesScope planner_folds_functions;
  return plan::compile_view(inputs, definition.environment());
}

/// Runs `body` with the open view, which the caller has locked, as its owner.
template <class Body>
void as_owner(Oid oid, Body body) {
  Relation view = pg::call([&] { return relation_open(oid, NoLock); });
  const catalog::Caller caller = pg::call([&] { return catalog::become_owner(view); });
  body(view);
  pg::call([&] {
    catalog::leave_owner(caller);
    relation_close(view, NoLock);
  });
}

/// A lock brings the news of whoever held it last, such as a REFRESH.
void lock_unchanged_view(Oid view, LOCKMODE mode) {
  lock_at_once(view, mode);
  if (pending_catalog_changes().touch(view)) {
    throw pg::Error(ERRCODE_LOCK_NOT_AVAILABLE, "the view has changed during the step");
  }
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
    if (same && !must_rebuild_ && !(dataflow_ && dataflow_->could_use_new_index())) return;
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
  must_rebuild_ = runs_away_ = false;
  stale_ = true;
  rest_until_ = retry_at_ = 0;
}

void View::feed_tables(Step& step) {
  if (dataflow_) dataflow_->feed_tables(step);
}

void View::finish(Step& step, const std::vector<View*>& inner_views) {
  note_progress();
  const Phase phase = advance(step, inner_views);
  if (retry_at_ != 0) step.step_again_by(retry_at_);
  update_status(step, phase, inner_views);
}

bool View::is_at_rest() const {
  if (in_doubt_ || has_news_ || wants_merge()) return false;
  if (dormant_) return true;
  return status_.phase == Phase::live && !stale_ && status_.clock == shared::Clock::none &&
         definition_->refresh_interval() == 0;
}

shared::Phase View::advance(Step& step, const std::vector<View*>& inner_views) {
  input_error_.reset();
  const bool retry = retry_at_ != 0 && step.clock >= retry_at_;
  if (!definition_) {
    in_doubt_ = in_doubt_ || retry;
    return dormant_.value_or(error_ ? Phase::error : Phase::starting);
  }
  const bool changed =
      dataflow_ == nullptr && std::ranges::any_of(definition_->tables(), &Table::has_changed);
  if (changed) input_at_ = step.number;
  stale_ = stale_ || changed || retry;
  // The changes that were dropped may be of a transaction that this snapshot does not see yet.
  if (changed && std::ranges::any_of(definition_->tables(), &Table::lost))
    defined_at_ = step.number;
  const bool ready =
      defined_at_ != step.number && std::ranges::all_of(definition_->tables(), &Table::is_ready);
  if (!ready && !dataflow_) {
    step.step_again_by(defined_at_ == step.number ? step.clock : step.clock + milliseconds(10));
    return Phase::starting;
  }

  if (definition_->uses_clock()) {
    const bool exact = dataflow_ && !dataflow_->has_data_errors();
    const TimestampTz tick = status_.live_clock + (exact ? kClockTick : kRecomputedClockTick);
    stale_ = stale_ || exact || step.wanted || step.clock >= tick;
    step.step_again_by(std::max(tick, step.clock + kClockTick));
  }
  if (dataflow_) {
    if (const auto phase = advance_dataflow(step)) return ready ? *phase : Phase::starting;
  } else if (definition_->refresh_interval() != 0) {
    if (step.clock >= poll_at_) {
      stale_ = true;
      input_at_ = step.number;
    }
    step.step_again_by(stale_ ? step.clock + definition_->refresh_interval() : poll_at_);
  }

  for (const View* inner : inner_views) {
    if (inner->input_at_ == step.number) input_at_ = step.number;
    if (inner->error() != nullptr) input_error_ = *inner->error();
    if (inner->status_.phase != Phase::live) return input_error_ ? Phase::error : Phase::behind;
  }
  if (rests_for_data_errors_ && dataflow_ && !dataflow_->has_data_errors()) rest_until_ = 0;
  if (stale_ && !in_doubt_ && step.clock >= rest_until_) store(step);
  if (!stale_ && !in_doubt_) return error_ ? Phase::error : Phase::live;
  step.step_again_by(std::max(rest_until_, step.clock + milliseconds(in_doubt_ ? 10 : 1)));
  return Phase::behind;
}

/// Returns the view's phase if the result is not ready to be stored.
std::optional<shared::Phase> View::advance_dataflow(Step& step) {
  dataflow_->settle(step, *definition_);
  if (const int64 rows = dataflow_->rows_in(step); rows > 0) {
    status_.rows_in += rows;
    input_at_ = step.number;
    stale_ = true;
  }
  if (dataflow_->is_lost()) {
    dataflow_.reset();
    in_doubt_ = must_rebuild_ = true;
    step.step_again_by(step.clock);
    return Phase::starting;
  }
  if (const auto failure = dataflow_->failure()) {
    return give_up_dataflow(step, pg::Error::from(failure));
  }
  if (!dataflow_->is_loaded()) return Phase::loading;
  if (dataflow_->is_behind()) return Phase::behind;
  if (const pg::Error* error = dataflow_->poll_error()) {
    input_error_ = explain_timeout(*error);
    return Phase::error;
  }
  if (stored_->is_read()) return std::nullopt;
  if (in_doubt_) return Phase::loading;

  const auto error = pg::try_in_subtransaction([&] {
    lock_unchanged_view(oid_, AccessShareLock);
    do {
      stored_->read_chunk(dataflow_->unwritten());
    } while (!stored_->is_read() && step.has_time_left());
  });
  if (error && !is_lock_conflict(*error)) return give_up_dataflow(step, *error);
  if (stored_->is_read()) return std::nullopt;
  step.step_again_by(error ? step.clock + milliseconds(10) : step.clock);
  return Phase::loading;
}

shared::Phase View::give_up_dataflow(Step& step, const pg::Error& reason) {
  dataflow_.reset();
  stored_.reset();
  // The server's executor knows no such limits, and would run until the disk is full.
  runs_away_ = ERRCODE_TO_CATEGORY(reason.sqlstate()) == ERRCODE_PROGRAM_LIMIT_EXCEEDED;
  if (runs_away_ || reason.sqlstate() == ERRCODE_QUERY_CANCELED) {
    rest_until_ = end_of_rest(step.clock, next_rest_after_error(reason));
    retry_at_ = runs_away_ ? 0 : rest_until_ + kRetryInterval;
    error_ = explain_timeout(reason);
    stale_ = false;
    return Phase::error;
  }
  if (dataflow_failed_at_ != 0 && step.clock - dataflow_failed_at_ < kProbation) {
    why_recomputed_ = std::string("operators that failed: ") + reason.what();
  }
  pg::call([&] {
    ereport(LOG, errmsg("rebuilding live view \"%s\": %s", get_rel_name(oid_), reason.what()));
  });
  dataflow_failed_at_ = step.clock;
  in_doubt_ = must_rebuild_ = true;
  step.step_again_by(step.clock);
  return Phase::starting;
}

/// Each attempt that runs into the timeout holds up all views for that long.
int View::next_rest_after_error(const pg::Error& error) {
  constexpr int kMostDoublings = 6;
  if (error.sqlstate() != ERRCODE_QUERY_CANCELED) return kRestAfterError;
  return kRestAfterError << std::min(timeouts_++, kMostDoublings);
}

void View::store(Step& step) {
  if (!dataflow_ && why_recomputed_.empty()) {
    in_doubt_ = must_rebuild_ = true;
    return;
  }
  // The operators may have failed on a row that the executor's plan would never get to. So the
  // executor decides whether there is an error, and which.
  const bool recompute = !dataflow_ || dataflow_->has_data_errors();
  rests_for_data_errors_ = recompute;
  const TimestampTz started = GetCurrentTimestamp();
  auto error = pg::try_in_subtransaction([&] {
    if (recompute) return store_recomputed();
    if (!dataflow_->unwritten().empty()) write(dataflow_->unwritten().net());
    dataflow_->unwritten().clear();
  });
  if (!dataflow_ || (stored_ && !stored_->is_read())) stored_.reset();
  if (error && is_lock_conflict(*error) && (!dataflow_ || stored_)) {
    rest_until_ = started + milliseconds(5);
    return;
  }
  if (error && dataflow_ && (!stored_ || error->sqlstate() == ERRCODE_INTERNAL_ERROR)) {
    give_up_dataflow(step, *error);
    return;
  }
  rest_until_ = error       ? end_of_rest(started, next_rest_after_error(*error))
                : recompute ? end_of_rest(started)
                            : 0;
  if (!dataflow_) poll_at_ = started + definition_->refresh_interval();
  retry_at_ = error && may_pass_by_itself(*error) ? rest_until_ + kRetryInterval : 0;
  if (!error) status_.live_clock = step.clock;
  error_ = error ? std::optional(explain_timeout(*error)) : std::nullopt;
  stale_ = false;
}

void View::store_recomputed() {
  lock_unchanged_view(oid_, AccessShareLock);
  definition_->lock_relations();
  RowQueue result;
  as_owner(oid_, [&](Relation view) {
    const catalog::Inputs inputs = pg::call([&] { return catalog::analyze_view(view); });
    if (inputs.fingerprint() != definition_->fingerprint()) {
      in_doubt_ = true;
      throw pg::Error(ERRCODE_LOCK_NOT_AVAILABLE, "the view has changed during the step");
    }
    eval::query_rows(inputs, 0, [&](engine::Row row) { result.push(row, 1); });
  });
  stored_.emplace(oid_);
  while (!stored_->is_read()) stored_->read_chunk(result);
  const engine::Delta& changes = result.net();
  write(changes);
  if (!dataflow_) return;
  const UnlimitedMemory unlimited;
  for (const auto [row, weight] : changes) dataflow_->unwritten().push(row, -weight);
}

void View::write(const engine::Delta& changes) {
  if (changes.empty()) return;
  lock_unchanged_view(oid_, RowExclusiveLock);
  as_owner(oid_, [&](Relation view) {
    stored_->write(changes, tables_.changes_of(pg::file_of(view)),
                   [&] { publisher_.record(view, changes); });
  });
  pg::call([] {
    CommandCounterIncrement();
    GetActiveSnapshot()->curcid = GetCurrentCommandId(false);
  });
  status_.rows_out += static_cast<int64>(changes.size());
}

void View::update_status(const Step& step, Phase phase, const std::vector<View*>& inner_views) {
  const auto is_settled = [](Phase of) { return of == Phase::live || of == Phase::error; };
  if (is_settled(status_.phase) && !is_settled(phase)) status_.settled_step = step.number - 1;
  if (status_.phase == Phase::live && phase != Phase::live &&
      status_.clock == shared::Clock::none) {
    status_.live_clock = step.previous_clock;
  }
  if (phase == Phase::live && (status_.phase != Phase::live || input_at_ == step.number)) {
    status_.witness = pg::call(GetTopFullTransactionId);
    if (status_.phase != Phase::live) status_.live_since = status_.witness;
  }
  status_.phase = phase;
  status_.raises = phase == Phase::error && runs_away_;
  status_.incremental = definition_ && why_recomputed_.empty();
  status_.fingerprint = definition_ ? definition_->fingerprint() : 0;
  status_.state_bytes = dataflow_ ? dataflow_->state_bytes() + stored_->state_bytes() : 0;
  status_.progress = dataflow_ ? dataflow_->progress() : 0;
  status_.counters = definition_ ? definition_->counters() : shared::CounterSet();
  status_.clock = shared::Clock::none;
  if (definition_ && definition_->uses_clock()) {
    const bool exact = dataflow_ && !dataflow_->has_data_errors();
    status_.clock = exact ? shared::Clock::exact : shared::Clock::coarse;
  }
  for (const View* inner : inner_views) {
    status_.counters.add(inner->status_.counters);
    status_.clock = std::max(status_.clock, inner->status_.clock);
    status_.raises = status_.raises || (input_error_ && inner->status_.raises);
    if (inner->status_.clock != shared::Clock::none && phase == Phase::live) {
      status_.live_clock = definition_->uses_clock()
                               ? std::min(status_.live_clock, inner->status_.live_clock)
                               : inner->status_.live_clock;
    }
  }
  has_news_ = true;
}

void View::merge_into(SharedDataflow& shared) { dataflow_->merge_into(shared); }

std::span<const std::shared_ptr<Table>> View::tables() const {
  if (!definition_) return {};
  return definition_->tables();
}

const pg::Error* View::error() const {
  if (status_.phase != Phase::error) return nullptr;
  if (input_error_) return &*input_error_;
  return error_ ? &*error_ : nullptr;
}

}  // namespace live_views::worker
