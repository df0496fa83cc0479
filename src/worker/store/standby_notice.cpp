#include "worker/store/standby_notice.hpp"

#include "catalog/live_view.hpp"
#include "pg/subtransaction.hpp"
#include "worker/step/failure.hpp"
#include "worker/step/locks.hpp"

namespace live_views::worker {
namespace {

using read::Halt;

std::optional<Halt> next_halt(const std::optional<Halt>& last, const shared::ViewStatus& status,
                              const pg::Error* error, bool inner_view_has_halted) {
  if (status.phase == shared::Phase::live) return std::nullopt;
  if (status.phase == shared::Phase::paused) return Halt{Halt::Reason::paused};
  if (error != nullptr) {
    Halt halt{status.raises ? Halt::Reason::runaway : Halt::Reason::error};
    halt.failure.set(error->sqlstate(), error->what(), error->hint().c_str());
    return halt;
  }
  // A failed view is behind before each new attempt, which is not worth two writes.
  if (last && last->failure) return last;
  if (last || inner_view_has_halted || status.phase == shared::Phase::unpopulated) {
    return Halt{Halt::Reason::behind};
  }
  return std::nullopt;
}

/// May raise. A view that cannot be locked cannot be read on a standby either.
bool try_to_store(Oid view, const std::optional<Halt>& halt) {
  if (!ConditionalLockRelationOid(view, AccessShareLock)) return false;
  if (catalog::is_live_view(view)) read::store_halt(view, halt);
  return true;
}

}  // namespace

void StandbyNotice::update(Step& step, const shared::ViewStatus& status, const pg::Error* error,
                           bool inner_view_has_halted) {
  const auto follow_view = [&] {
    const std::optional<Halt> next = next_halt(halt_, status, error, inner_view_has_halted);
    is_stored_ = is_stored_ && next == halt_;
    halt_ = next;
  };
  if (is_known_) follow_view();
  if (is_stored_) return;
  const ShortLockWaits short_waits;
  const auto failure = pg::try_in_subtransaction([&] {
    if (!is_known_) {
      halt_ = pg::call([&] { return read::find_halt(view_, SnapshotSelf); });
      is_known_ = is_stored_ = true;
      follow_view();
    }
    is_stored_ = is_stored_ || pg::call([&] { return try_to_store(view_, halt_); });
  });
  if (is_stored_) return;
  const bool is_locked = !failure || diagnose(*failure).is_delay();
  step.step_again_by(step.clock + (is_locked ? milliseconds(100) : seconds(5)));
}

void halt_all_views(const shared::Failure& failure) {
  StartTransactionCommand();
  PushActiveSnapshot(GetTransactionSnapshot());
  const Halt halt{Halt::Reason::error, failure};
  for (const Oid view : pg::Each<Oid>(catalog::list_live_views())) {
    if (read::find_halt(view, SnapshotSelf) != halt) try_to_store(view, halt);
  }
  PopActiveSnapshot();
  CommitTransactionCommand();
}

}  // namespace live_views::worker
