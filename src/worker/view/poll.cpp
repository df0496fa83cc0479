#include "worker/view/poll.hpp"

#include "eval/relation_rows.hpp"
#include "worker/step/locks.hpp"

namespace live_views::worker {

int64 Poll::run(Step& step, const Definition& definition, engine::Scheduler& scheduler) {
  engine::Delta changes;
  if (step.clock >= due_) {
    const TimestampTz started = GetCurrentTimestamp();
    const auto error = with_short_locks([&] {
      engine::Delta rows = read(definition);
      changes = rows;
      for (const auto [row, weight] : rows_) changes.append(row, -weight);
      changes.consolidate();
      source_->pending().append(changes);
      rows_ = std::move(rows);
    });
    failure_ = error ? std::optional(diagnose(*error)) : std::nullopt;
    const Time now = GetCurrentTimestamp();
    backoff_.rest(now, now - started);
    const bool is_delayed = failure_ && failure_->is_delay();
    due_ = std::max(started + (is_delayed ? milliseconds(10) : definition.refresh_interval()),
                    backoff_.until());
    scheduler.notify(*source_);
  }
  step.step_again_by(due_);
  return failure_ ? 0 : static_cast<int64>(changes.size());
}

engine::Delta Poll::read(const Definition& definition) const {
  note_progress();
  lock_at_once(source_->relation(), AccessShareLock);
  engine::Delta rows;
  definition.environment()->activate();
  eval::stop_watching_clock_words();  // Each poll reads the clock anew.
  try {
    catalog::Inputs inputs;
    pg::call([&] {
      inputs.query = source_->query();
      inputs.relations = list_make1_oid(source_->relation());
    });
    eval::query_rows(inputs, 0, [&](engine::Row row) { rows.append(row, 1); });
  } catch (...) {
    definition.environment()->recover();
    throw;
  }
  eval::Environment::leave();
  return rows;
}

}  // namespace live_views::worker
