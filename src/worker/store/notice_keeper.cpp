#include "worker/store/notice_keeper.hpp"

#include "catalog/live_view.hpp"
#include "pg/subtransaction.hpp"
#include "worker/step/failure.hpp"
#include "worker/step/locks.hpp"

namespace live_views::worker {
namespace {

using read::StandbyNotice;

std::optional<StandbyNotice> next_notice(const std::optional<StandbyNotice>& last,
                                         const shared::ViewStatus& status, const pg::Error* error,
                                         bool inner_has_notice) {
  if (status.phase == shared::Phase::live) return std::nullopt;
  if (status.phase == shared::Phase::paused) return StandbyNotice{StandbyNotice::Reason::paused};
  if (error != nullptr) {
    StandbyNotice notice{status.raises ? StandbyNotice::Reason::runaway
                                       : StandbyNotice::Reason::error};
    notice.failure.set(error->sqlstate(), error->what(), error->hint().c_str());
    return notice;
  }
  // A failed view is behind before each new attempt, which is not worth two writes.
  if (last && last->failure) return last;
  if (last || inner_has_notice || status.phase == shared::Phase::unpopulated) {
    return StandbyNotice{StandbyNotice::Reason::behind};
  }
  return std::nullopt;
}

/// May raise. A view that cannot be locked cannot be read on a standby either.
bool try_to_store(Oid view, const std::optional<StandbyNotice>& notice) {
  if (!ConditionalLockRelationOid(view, AccessShareLock)) return false;
  if (catalog::is_live_view(view)) read::store_notice(view, notice);
  return true;
}

}  // namespace

void NoticeKeeper::update(Step& step, const shared::ViewStatus& status, const pg::Error* error,
                          bool inner_has_notice) {
  const auto follow_view = [&] {
    const std::optional<StandbyNotice> next = next_notice(notice_, status, error, inner_has_notice);
    is_stored_ = is_stored_ && next == notice_;
    notice_ = next;
  };
  if (is_known_) follow_view();
  if (is_stored_) return;
  const ShortLockWaits short_waits;
  const auto failure = pg::try_in_subtransaction([&] {
    if (!is_known_) {
      notice_ = pg::call([&] { return read::find_notice(view_, SnapshotSelf); });
      is_known_ = is_stored_ = true;
      follow_view();
    }
    is_stored_ = is_stored_ || pg::call([&] { return try_to_store(view_, notice_); });
  });
  if (is_stored_) return;
  const bool is_locked = !failure || diagnose(*failure).is_delay();
  step.step_again_by(step.clock + (is_locked ? milliseconds(100) : seconds(5)));
}

void store_notices_for_all_views(const shared::Failure& failure) {
  StartTransactionCommand();
  PushActiveSnapshot(GetTransactionSnapshot());
  const StandbyNotice notice{StandbyNotice::Reason::error, failure};
  for (const Oid view : pg::Each<Oid>(catalog::list_live_views())) {
    if (read::find_notice(view, SnapshotSelf) != notice) try_to_store(view, notice);
  }
  PopActiveSnapshot();
  CommitTransactionCommand();
}

}  // namespace live_views::worker
