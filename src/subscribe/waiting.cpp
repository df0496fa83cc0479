#include "subscribe/waiting.hpp"

#include <utility>

#include "pg/compat.hpp"
#include "pg/list.hpp"
#include "shared/state.hpp"

extern "C" {
#include "tcop/pquery.h"
}

namespace live_views::subscribe {
namespace {

constexpr int kLongestSleep = 250;
/// No worker rings on a standby.
constexpr int kLongestSleepOnStandby = 20;

/// The portal's query, if it is the caller and nothing in it depends on its snapshot.
QueryDesc* query_without_tables(const EState* statement) {
  if (IsolationUsesXactSnapshot() || ActivePortal == nullptr) return nullptr;
  QueryDesc* query = ActivePortal->queryDesc;
  if (query == nullptr || query->estate != statement) return nullptr;
  if (CurrentResourceOwner != ActivePortal->resowner) return nullptr;
  if (!ActiveSnapshotSet() || GetActiveSnapshot() != query->snapshot) return nullptr;
  if (statement->es_snapshot != query->snapshot) return nullptr;
  for (const auto* entry : pg::Each<RangeTblEntry>(query->plannedstmt->rtable)) {
    if (entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_VIEW) return nullptr;
  }
  return query;
}

/// The server clears our xmin when the last snapshot goes, so any other one stays protected.
void give_up_snapshot(QueryDesc* query) {
  InvalidateCatalogSnapshot();
  PopActiveSnapshot();
  UnregisterSnapshot(std::exchange(query->estate->es_snapshot, InvalidSnapshot));
  UnregisterSnapshot(std::exchange(query->snapshot, InvalidSnapshot));
}

void take_new_snapshot(QueryDesc* query) {
  query->snapshot = RegisterSnapshot(GetTransactionSnapshot());
  query->estate->es_snapshot = RegisterSnapshot(query->snapshot);
  PushActiveSnapshot(query->snapshot);
}

void ask_for_prompt_steps(TimestampTz now, TimestampTz until) {
  shared::Database* database = shared::find_database();
  if (database == nullptr) return;
  TimestampTz previous = database->eager_until;
  while (previous < until && !database->eager_until.compare_exchange_weak(previous, until))
    continue;
  if (previous < now) database->wake_lanes();
}

}  // namespace

void wait_for_bell(Bell& bell, uint64 rings, TimestampTz deadline, EState* statement) {
  const TimestampTz now = GetCurrentTimestamp();
  const int longest = RecoveryInProgress() ? kLongestSleepOnStandby : kLongestSleep;
  const TimestampTz end = std::min(deadline, TimestampTzPlusMilliseconds(now, longest));
  ask_for_prompt_steps(now, TimestampTzPlusMilliseconds(now, 2 * longest));

  QueryDesc* query = query_without_tables(statement);
  if (query != nullptr) give_up_snapshot(query);
  ConditionVariablePrepareToSleep(&bell.sleepers);
  while (true) {
    if (bell.pass_on.exchange(false)) ConditionVariableBroadcast(&bell.sleepers);
    const long left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), end);
    if (bell.rings != rings || left <= 0) break;
    ConditionVariableTimedSleep(&bell.sleepers, left, pg::wait_event(pg::WaitEvent::step));
  }
  ConditionVariableCancelSleep();
  if (bell.pass_on.exchange(false)) ConditionVariableBroadcast(&bell.sleepers);
  if (query != nullptr) take_new_snapshot(query);
}

}  // namespace live_views::subscribe
