#include "worker/view/view.hpp"

#include "pg/subtransaction.hpp"
#include "worker/step/errors.hpp"
#include "worker/step/locks.hpp"

namespace live_views::worker {
namespace {

constexpr TimestampTz kClockTick = milliseconds(100);
constexpr TimestampTz kRecomputedClockTick = milliseconds(1000);
/// Operators that fail twice within this time are given up.
constexpr TimestampTz kProbation = milliseconds(600'000);

}  // namespace

void View::weigh_changes(Step& step) {
  if (dataflow_ && depends_only_on_tables() && dataflow_->is_cheaper_to_recompute()) {
    start_over(step);
    wants_bridge_ = true;
  }
}

void View::feed_tables(Step& step) {
  if (dataflow_) dataflow_->feed_tables(step);
}

void View::finish(Step& step, const std::vector<View*>& inner_views) {
  note_progress();
  const int64 written_before = status_.rows_out;
  Phase phase = advance(step, inner_views);
  if (phase == Phase::error && was_cancelled_for_stalling()) {
    is_slow_ = true;
    phase = Phase::starting;
    shared::own_lane->announce_moves();
    pg::call([&] {
      ereport(LOG,
              errmsg("moving live view \"%s\" to the worker for slow views", get_rel_name(oid_)));
    });
  }
  // Whatever the cause, readers must see the step that has written.
  if (status_.rows_out != written_before) input_at_ = step.number;
  if (retry_at_ != 0) step.step_again_by(retry_at_);
  update_status(step, phase, inner_views);
  const auto has_halted = [](const View* inner) { return inner->notice_.has_halted(); };
  notice_.update(step, status_, error(), std::ranges::any_of(inner_views, has_halted));
}

bool View::was_cancelled_for_stalling() const {
  const std::optional<pg::Error>& error = input_error_ ? input_error_ : error_;
  return StallWatch::has_cancelled() && error && error->sqlstate() == ERRCODE_QUERY_CANCELED;
}

bool View::depends_only_on_tables() const {
  return !definition_->uses_clock() && definition_->refresh_interval() == 0 &&
         std::ranges::none_of(definition_->tables(), &Table::is_live_view);
}

bool View::is_at_rest() const {
  if (in_doubt_ || has_news_ || wants_merge() || !notice_.is_stored()) return false;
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

  if (has_voucher_ && ready && !in_doubt_) use_voucher(step);
  if (definition_->uses_clock()) {
    const bool exact = dataflow_ && !dataflow_->has_data_errors();
    const TimestampTz tick = status_.live_clock + (exact ? kClockTick : kRecomputedClockTick);
    stale_ = stale_ || exact || step.wanted || step.clock >= tick;
    step.step_again_by(std::max(tick, step.clock + kClockTick));
  }
  if (dataflow_) {
    bridged_ = bridged_ && std::ranges::none_of(definition_->tables(), &Table::has_changed);
    if (ready && !in_doubt_ && std::exchange(wants_bridge_, false)) {
      bridge_load();
      // This cuts the step's slice of the load short, so that the result is committed at once.
      shared::own_lane->request_step();
    }
    const auto phase = advance_dataflow(step);
    if (phase == Phase::loading && bridged_ && !in_doubt_) return Phase::live;
    bridged_ = false;
    if (phase) return ready ? *phase : Phase::starting;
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
    start_over(step);
    return Phase::starting;
  }
  if (const auto failure = dataflow_->failure()) {
    return give_up_dataflow(step, pg::Error::from(failure));
  }
  // One without tables is loaded at once, but this snapshot is too old to read the stored rows.
  if (defined_at_ == step.number) step.step_again_by(step.clock);
  if (defined_at_ == step.number || !dataflow_->is_loaded()) return Phase::loading;
  if (dataflow_->is_behind()) return Phase::behind;
  if (const pg::Error* error = dataflow_->poll_error()) {
    input_error_ = explain_timeout(*error);
    return Phase::error;
  }
  if (stored_->is_read()) return std::nullopt;
  if (in_doubt_) return Phase::loading;

  const auto error = with_short_locks([&] {
    lock_for_reading(oid_);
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
  start_over(step);
  return Phase::starting;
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
  status_.depends_only_on_tables = definition_ && depends_only_on_tables();
  status_.has_no_failing_rows =
      dataflow_ && dataflow_->is_loaded() && !dataflow_->has_data_errors();
  status_.fingerprint = definition_ ? definition_->fingerprint() : 0;
  status_.state_bytes = dataflow_ ? dataflow_->state_bytes() + stored_->state_bytes() : 0;
  status_.progress = dataflow_ ? dataflow_->progress() : 0;
  if (phase == Phase::live && !bridged_) status_.progress = 1;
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
