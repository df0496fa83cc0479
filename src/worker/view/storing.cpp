// A view's attempts to bring its stored rows up to date, from its operators or from the executor.

#include "worker/store/unlimited_memory.hpp"
#include "worker/store/view_access.hpp"
#include "worker/view/view.hpp"

namespace live_views::worker {

using shared::Phase;

bool View::may_attempt(const Attempts& attempts, const Step& step) const {
  return !is_invalidated_ && step.clock >= attempts.next() && !must_give_way();
}

ViewWrite& View::begin_write(std::shared_ptr<StoredRows> stored,
                             std::shared_ptr<RowQueue> changes) {
  write_ = {oid_, std::move(stored), std::move(changes), &status_.counters, blocks_to_reload()};
  if (const Attempts* attempts = attempts_of(state_)) {
    write_->has_failed_before = attempts->failure.has_value();
    write_->obstacle = attempts->obstacle;
  }
  return *write_;
}

/// The tables' locks are released before the result is written.
void View::begin_recomputed_write() {
  ViewWrite& write = begin_write(std::make_shared<StoredRows>(oid_), std::make_shared<RowQueue>());
  const Time started = GetCurrentTimestamp();
  const ShortLockWaits short_waits;
  const auto error = with_short_locks([&] {
    lock_unchanged_view(oid_, RowExclusiveLock);
    definition()->lock_relations();
    as_owner(oid_, [&](Relation view) {
      const catalog::Inputs inputs = pg::call([&] { return catalog::analyze_view(view); });
      if (inputs.fingerprint() != definition()->fingerprint()) {
        is_invalidated_ = true;
        throw view_has_changed();
      }
      definition_of(state_)->run_query(inputs,
                                       [&](engine::Row row) { write.changes->push(row, 1); });
    });
    while (!write.stored->is_read()) write.stored->read_chunk(*write.changes);
  });
  if (error) write.failure = diagnose(*error);
  write.took = GetCurrentTimestamp() - started;
}

Phase View::conclude_write(Step& step) {
  ViewWrite& write = *write_;
  const std::optional<Failure>& failure = write.failure;
  if (failure && failure->cause == Cause::stall) return enter(Moving{definition_of(state_)}, step);
  if (!failure && !write.changes->empty()) {
    status_.rows_out += static_cast<int64>(write.changes->size());
    // Whatever the cause, readers must see the step that has written.
    last_input_step_ = step.number;
  }
  if (auto* loading = std::get_if<Loading>(&state_)) {
    loading->rows = failure ? Loading::Rows::unknown : Loading::Rows::right;
    return failure ? Phase::loading : Phase::live;
  }

  Operators* own = operators();
  if (failure && own != nullptr && failure->cause == Cause::internal) {
    return fail_operators(failure->error, step);
  }
  Attempts& attempts = *attempts_of(state_);
  if (failure) {
    attempts.fail(*failure, GetCurrentTimestamp(), write.took);
    const bool was_remembered = write.obstacle && write.obstacle == attempts.obstacle;
    attempts.recheck_at = was_remembered ? write.obstacle->expires_at() : kNever;
    attempts.obstacle = write.obstacle;
    return phase_of(attempts, step);
  }
  const bool is_recomputed = own == nullptr || write.stored != own->stored;
  if (own != nullptr && is_recomputed) {
    // What the executor has written, the operators need not.
    own->stored = write.stored;
    const UnlimitedMemory unlimited;
    while (!write.changes->empty()) {
      const auto [row, weight] = write.changes->pop();
      own->dataflow.unwritten()->push(row, -weight);
    }
  }
  write.changes->clear();
  attempts.succeed(GetCurrentTimestamp(), is_recomputed ? write.took : 0);
  status_.live_clock = step.clock;
  return Phase::live;
}

/// For when no attempt is under way. Also asks for the step of the next one.
Phase View::phase_of(const Attempts& attempts, Step& step) const {
  const Time soonest = step.clock + milliseconds(is_invalidated_ ? 10 : 1);
  step.step_again_by(is_invalidated_ ? soonest : std::max(attempts.next(), soonest));
  if (attempts.is_needed || is_invalidated_) return Phase::behind;
  return attempts.failure ? Phase::error : Phase::live;
}

}  // namespace live_views::worker
