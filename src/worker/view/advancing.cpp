// What a view does in a step, state by state, until it is ready to write.

#include "shared/clean_marks.hpp"
#include "worker/store/view_access.hpp"
#include "worker/view/view.hpp"

namespace live_views::worker {

using shared::Phase;

Phase View::advance(Unbuilt& state, Step& step) {
  if (state.definition == nullptr) return Phase::starting;
  tables_have_changed(step);
  return wait_for_inner_views(step).value_or(Phase::behind);
}

Phase View::advance(Loading& state, Step& step) {
  using Rows = Loading::Rows;
  Dataflow& dataflow = state.operators->dataflow;
  const bool is_ready = can_read_tables(state.first_step, step);
  const bool may_go_live = is_ready && !is_invalidated_;
  if (may_go_live && (state.rows == Rows::marked_clean || dataflow.defers_loads())) {
    use_clean_mark(state, step);
  }
  if (state.rows == Rows::right && tables_have_changed(step)) state.rows = Rows::unknown;
  const bool recomputes = may_go_live && state.rows == Rows::to_recompute;
  // This cuts the step's slice of the load short, so that the result is committed at once.
  if (recomputes) shared::own_lane->request_step();
  clock_has_ticked(step);
  if (const auto phase = run_operators(dataflow, step)) return *phase;

  std::optional<Phase> phase = Phase::loading;
  // One without tables is loaded at once, but may have too old a snapshot to read the stored rows.
  if (dataflow.is_loaded() && step.number >= state.first_step) {
    if (state.rows == Rows::to_recompute) state.rows = Rows::unknown;
    phase = wait_for_sources(dataflow, step);
    if (!phase) phase = read_stored_rows(*state.operators, step);
  } else if (recomputes && state.definition->depends_only_on_tables()) {
    Turn::allow_silence();
    begin_recomputed_write();
  }
  if (as<Loading>() == nullptr) return *phase;
  if (!phase) {
    state_ = finish_loading(std::move(state));
    return advance(std::get<Incremental>(state_), step);
  }
  if (phase == Phase::loading && state.rows == Rows::right && !is_invalidated_) return Phase::live;
  return is_ready ? *phase : Phase::starting;
}

Phase View::advance(Incremental& state, Step& step) {
  Dataflow& dataflow = state.operators->dataflow;
  Attempts& attempts = state.attempts;
  const bool has_ticked = clock_has_ticked(step);
  // One that has finished loading in this step has run them already.
  if (!dataflow.has_settled(step)) {
    if (const auto phase = run_operators(dataflow, step)) return *phase;
  }
  attempts.is_needed = attempts.is_needed || has_ticked || dataflow.rows_in(step) > 0;
  if (const auto phase = wait_for_sources(dataflow, step)) return *phase;
  if (const auto phase = wait_for_inner_views(step)) return *phase;

  if (std::exchange(state.has_failing_rows, dataflow.has_data_errors()) &&
      !state.has_failing_rows) {
    attempts.backoff.reset();
    state.definition->forget_clock_words();
  }
  if (!may_attempt(attempts, step)) return phase_of(attempts, step);
  if (state.has_failing_rows) {
    begin_recomputed_write();
  } else {
    begin_write(state.operators->stored, dataflow.unwritten());
  }
  return Phase::behind;
}

Phase View::advance(Recomputing& state, Step& step) {
  Attempts& attempts = state.attempts;
  if (step.clock >= state.rebuild_at) return enter(start_over(state_), step);
  step.step_again_by(state.rebuild_at);
  if (tables_have_changed(step)) attempts.is_needed = true;
  // The changes that were dropped may be of a transaction that this snapshot does not see yet.
  if (std::ranges::any_of(tables(), &Table::lost)) state.first_step = step.number + 1;
  if (!can_read_tables(state.first_step, step)) return Phase::starting;

  if (!is_invalidated_ && std::exchange(state.is_marked_clean, false) &&
      shared::find_clean_mark(oid_)) {
    shared::discard_clean_mark(oid_);
    status_.live_clock = step.clock;
    attempts.is_needed = false;
  }
  if (clock_has_ticked(step)) attempts.is_needed = true;
  const Time interval = state.definition->refresh_interval();
  if (interval != 0 && step.clock >= state.poll_at) {
    attempts.is_needed = true;
    last_input_step_ = step.number;
  }
  if (interval != 0) step.step_again_by(attempts.is_needed ? step.clock + interval : state.poll_at);
  if (const auto phase = wait_for_inner_views(step)) return *phase;

  if (!may_attempt(attempts, step)) return phase_of(attempts, step);
  state.poll_at = GetCurrentTimestamp() + interval;
  begin_recomputed_write();
  return Phase::behind;
}

Phase View::advance(Failed& state, Step& step) {
  const bool has_ticked = clock_has_ticked(step);
  if (tables_have_changed(step) || has_ticked || state.definition->refresh_interval() != 0) {
    state.attempts.is_needed = true;
  }
  if (const auto phase = wait_for_inner_views(step)) return *phase;
  if (step.clock < state.attempts.next()) return phase_of(state.attempts, step);
  return enter(start_over(state_), step);
}

Phase View::advance(Invalid& state, Step& step) {
  step.step_again_by(state.retry_at);
  if (step.clock >= state.retry_at) {
    state.retry_at = kNever;
    is_invalidated_ = true;
  }
  return Phase::error;
}

/// If the slow lane has not taken it by the time that the lane's moves are done, it never will.
Phase View::advance(Moving& /*state*/, Step& step) {
  return shared::own_lane->has_moves ? Phase::starting : enter(start_over(state_), step);
}

/// Returns a phase if the operators are gone.
std::optional<Phase> View::run_operators(Dataflow& dataflow, Step& step) {
  dataflow.settle(step, *definition());
  if (const int64 rows = dataflow.rows_in(step); rows > 0) {
    status_.rows_in += rows;
    last_input_step_ = step.number;
  }
  if (dataflow.is_lost()) return enter(start_over(state_), step);
  if (const auto error = dataflow.failure()) return fail_operators(pg::Error::from(error), step);
  return std::nullopt;
}

/// Returns a phase if loaded operators lack some of the step's input.
std::optional<Phase> View::wait_for_sources(const Dataflow& dataflow, Step& step) {
  if (dataflow.is_behind()) return Phase::behind;
  const Failure* failure = dataflow.poll_failure();
  if (failure == nullptr) return std::nullopt;
  if (failure->cause == Cause::stall) return enter(Moving{definition_of(state_)}, step);
  if (failure->is_delay()) return Phase::behind;
  input_error_ = failure->error;
  return Phase::error;
}

/// Returns a phase unless all are read.
std::optional<Phase> View::read_stored_rows(Operators& operators, Step& step) {
  StoredRows& stored = *operators.stored;
  if (stored.is_read()) return std::nullopt;
  if (is_invalidated_) return Phase::loading;
  const auto error = with_short_locks([&] {
    lock_for_reading(oid_);
    lock_unchanged_view(oid_, AccessShareLock);
    do {
      stored.read_chunk(*operators.dataflow.unwritten());
    } while (!stored.is_read() && step.has_time_left());
  });
  if (error && diagnose(*error).cause != Cause::lock) return fail_operators(*error, step);
  if (stored.is_read()) return std::nullopt;
  step.step_again_by(error ? step.clock + milliseconds(10) : step.clock);
  return Phase::loading;
}

/// Returns a phase unless all are live.
std::optional<Phase> View::wait_for_inner_views(const Step& step) {
  for (const View* inner : inner_views_) {
    if (inner->last_input_step_ == step.number) last_input_step_ = step.number;
    if (inner->status_.phase == Phase::live) continue;
    if (inner->error() != nullptr) input_error_ = *inner->error();
    return inner->status_.phase == Phase::error ? Phase::error : Phase::behind;
  }
  return std::nullopt;
}

/// The tables are followed, so the changes that come after this step's snapshot will be seen.
void View::use_clean_mark(Loading& state, const Step& step) {
  Dataflow& dataflow = state.operators->dataflow;
  if (!shared::find_clean_mark(oid_)) {
    if (state.rows == Loading::Rows::marked_clean) state.rows = Loading::Rows::unknown;
    return dataflow.stop_deferring_loads();
  }
  status_.live_clock = step.clock;
  // This cuts the step's slice of the load short, so that the view is live at once.
  if (std::exchange(state.rows, Loading::Rows::right) != Loading::Rows::right) {
    shared::own_lane->request_step();
  }
  if (dataflow.defers_loads()) {
    if (!dataflow.skip_deferred_loads()) return;
    state.operators->stored->assume_right();
  }
  shared::discard_clean_mark(oid_);
}

/// Whether the view must follow now() in this step. Also asks for the step of the next tick.
bool View::clock_has_ticked(Step& step) const {
  constexpr Time kExactTick = milliseconds(100);
  constexpr Time kCoarseTick = seconds(1);
  const shared::Clock kind = clock();
  if (kind == shared::Clock::none) return false;
  const bool is_exact = kind == shared::Clock::exact;
  const Time tick = status_.live_clock + (is_exact ? kExactTick : kCoarseTick);
  step.step_again_by(std::max(tick, step.clock + kExactTick));
  return is_exact || step.wanted || step.clock >= tick;
}

bool View::tables_have_changed(const Step& step) {
  const bool changed = std::ranges::any_of(tables(), &Table::has_changed);
  if (changed) last_input_step_ = step.number;
  return changed;
}

/// If not, asks for a step that may be able to.
bool View::can_read_tables(uint64 first_step, Step& step) const {
  const bool is_early = step.number < first_step;
  if (!is_early && std::ranges::all_of(tables(), &Table::is_ready)) return true;
  step.step_again_by(step.clock + milliseconds(is_early ? 0 : 10));
  return false;
}

}  // namespace live_views::worker
