// Writes a view's result, from its operators or from the server's executor.

#include "pg/subtransaction.hpp"
#include "worker/step/errors.hpp"
#include "worker/step/locks.hpp"
#include "worker/store/unlimited_memory.hpp"
#include "worker/view/view.hpp"

namespace live_views::worker {
namespace {

/// After an error a view rests longer than usual, since the next attempt will likely fail too.
constexpr int kRestAfterError = 10;

}  // namespace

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
  const ShortLockWaits short_waits;
  const TimestampTz started = GetCurrentTimestamp();
  auto error = pg::try_in_subtransaction([&] {
    if (recompute) {
      RowQueue written = store_recomputed();
      const UnlimitedMemory unlimited;
      while (dataflow_ && !written.empty()) {
        const auto [row, weight] = written.pop();
        dataflow_->unwritten().push(row, -weight);
      }
    } else if (!dataflow_->unwritten().empty()) {
      write(dataflow_->unwritten().net());
      dataflow_->unwritten().clear();
    }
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

/// Makes the view right by the executor, for as long as it takes to load or until the next change.
void View::bridge_load() {
  if (!depends_only_on_tables() || dataflow_->is_loaded()) return;
  const ShortLockWaits short_waits;
  const StallWatch watch(false);  // This is the quickest way through a huge change.
  bridged_ = !pg::try_in_subtransaction([&] { store_recomputed(); });
  stored_.emplace(oid_);
}

/// Returns what it has written.
RowQueue View::store_recomputed() {
  lock_unchanged_view(oid_, RowExclusiveLock);
  definition_->lock_relations();
  RowQueue result;
  as_owner(oid_, [&](Relation view) {
    const catalog::Inputs inputs = pg::call([&] { return catalog::analyze_view(view); });
    if (inputs.fingerprint() != definition_->fingerprint()) {
      in_doubt_ = true;
      throw pg::Error(ERRCODE_LOCK_NOT_AVAILABLE, "the view has changed during the step");
    }
    definition_->run_query(inputs, [&](engine::Row row) { result.push(row, 1); });
  });
  stored_.emplace(oid_);
  while (!stored_->is_read()) stored_->read_chunk(result);
  write(result.net());
  return result;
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

}  // namespace live_views::worker
