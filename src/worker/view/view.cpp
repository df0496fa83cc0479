// A view's part in a step, and what others are told of it.

#include "worker/view/view.hpp"

namespace live_views::worker {

using shared::Clock;
using shared::Phase;

void View::weigh_changes(Step& step) {
  const Incremental* incremental = as<Incremental>();
  if (incremental != nullptr && definition()->depends_only_on_tables() &&
      incremental->operators->dataflow.is_cheaper_to_recompute()) {
    enter(skip_huge_change(state_), step);
  }
}

void View::feed_tables(Step& step) {
  if (Operators* own = operators()) own->dataflow.feed_tables(step);
}

ViewWrite* View::prepare(Step& step) {
  const Turn turn(status_.counters, blocks_to_reload());
  input_error_.reset();
  phase_ = std::visit([&](auto& state) { return advance(state, step); }, state_);
  return write_ ? &*write_ : nullptr;
}

void View::finish(Step& step) {
  if (write_) phase_ = conclude_write(step);
  write_.reset();
  update_status(step);
  const auto has_notice = [](const View* inner) { return inner->notice_.has_notice(); };
  notice_.update(step, status_, phase_ == Phase::error ? error() : nullptr,
                 std::ranges::any_of(inner_views_, has_notice));
}

/// For a transition that ends the view's work in this step. Returns the phase that it leaves.
Phase View::enter(ViewState state, Step& step) {
  state_ = std::move(state);
  if (const Failed* failed = as<Failed>()) return phase_of(failed->attempts, step);
  if (as<Invalid>() != nullptr) return Phase::error;
  step.step_again_by(step.clock);
  if (as<Moving>() == nullptr) return Phase::starting;
  shared::own_lane->announce_moves();
  pg::call([&] {
    ereport(LOG,
            errmsg("moving live view \"%s\" to the worker for slow views", get_rel_name(oid_)));
  });
  return Phase::starting;
}

Phase View::fail_operators(const pg::Error& error, Step& step) {
  const Time now = GetCurrentTimestamp();
  const Phase phase =
      enter(operators_failed(state_, diagnose(error), failures_, now, now - step.clock), step);
  if (as<Unbuilt>() == nullptr && as<Recomputing>() == nullptr) return phase;
  const char* reason = diagnose(error).is_delay() ? "it gave way to a lock" : error.what();
  pg::call(
      [&] { ereport(LOG, errmsg("rebuilding live view \"%s\": %s", get_rel_name(oid_), reason)); });
  return phase;
}

Clock View::clock() const {
  if (definition() == nullptr || !definition()->uses_clock()) return Clock::none;
  const Operators* own = operators();
  return own != nullptr && !own->dataflow.has_data_errors() ? Clock::exact : Clock::coarse;
}

uint64 View::blocks_to_reload() const {
  return operators() == nullptr ? 0 : operators()->dataflow.blocks();
}

void View::update_status(const Step& step) {
  const Phase before = std::exchange(status_.phase, phase_);
  const auto is_settled = [](Phase of) { return of == Phase::live || of == Phase::error; };
  if (is_settled(before) && !is_settled(phase_)) status_.settled_step = step.number - 1;
  if (before == Phase::live && phase_ != Phase::live && status_.clock == Clock::none) {
    status_.live_clock = step.previous_clock;
  }
  if (phase_ == Phase::live && (before != Phase::live || last_input_step_ == step.number)) {
    status_.last_input_xid = pg::call(GetTopFullTransactionId);
    if (before != Phase::live) status_.live_since = status_.last_input_xid;
  }

  const Definition* defined = definition();
  status_.incremental = defined != nullptr && as<Recomputing>() == nullptr;
  status_.depends_only_on_tables = defined != nullptr && defined->depends_only_on_tables();
  status_.fingerprint = defined == nullptr ? 0 : defined->fingerprint();
  status_.counters = defined == nullptr ? shared::CounterSet() : defined->counters();
  status_.clock = clock();
  status_.raises = phase_ == Phase::error && as<Failed>() != nullptr &&
                   failure_of(state_)->cause == Cause::limit;

  const Operators* own = operators();
  status_.has_no_failing_rows =
      own != nullptr && own->dataflow.is_loaded() && !own->dataflow.has_data_errors();
  status_.state_bytes =
      own == nullptr ? 0 : own->dataflow.state_bytes() + own->stored->state_bytes();
  status_.progress = own == nullptr ? 0 : own->dataflow.progress();
  if (phase_ == Phase::live && as<Loading>() == nullptr) status_.progress = 1;

  for (const View* inner : inner_views_) {
    status_.counters.add(inner->status_.counters);
    status_.clock = std::max(status_.clock, inner->status_.clock);
    status_.raises = status_.raises || (phase_ == Phase::error && inner->status_.raises);
    if (inner->status_.clock != Clock::none && phase_ == Phase::live) {
      status_.live_clock = defined->uses_clock()
                               ? std::min(status_.live_clock, inner->status_.live_clock)
                               : inner->status_.live_clock;
    }
  }
  has_news_ = true;
}

bool View::is_out_of_step() const {
  if (operators() == nullptr) return false;
  const Dataflow& dataflow = operators()->dataflow;
  return is_invalidated_ || dataflow.is_behind() || (dataflow.is_merged() && !dataflow.is_loaded());
}

bool View::is_at_rest() const {
  if (needs_check() || has_news_ || !notice_.is_stored()) return false;
  if (as<Paused>() != nullptr || as<Unpopulated>() != nullptr) return true;
  if (status_.phase != Phase::live || status_.clock != Clock::none) return false;
  if (const Recomputing* recomputing = as<Recomputing>()) {
    return recomputing->rebuild_at == kNever && definition()->refresh_interval() == 0;
  }
  return as<Incremental>() != nullptr && definition()->refresh_interval() == 0 &&
         !operators()->dataflow.wants_merge();
}

std::span<const std::shared_ptr<Table>> View::tables() const {
  if (definition() == nullptr) return {};
  return definition()->tables();
}

const pg::Error* View::error() const {
  if (input_error_) return &*input_error_;
  const Failure* failure = failure_of(state_);
  return failure == nullptr ? nullptr : &failure->error;
}

}  // namespace live_views::worker
