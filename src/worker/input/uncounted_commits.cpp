#include "worker/input/uncounted_commits.hpp"

#include <span>

#include "pg/guard.hpp"

extern "C" {
#include "access/twophase.h"
}

namespace live_views::worker {
namespace {

/// One that waits for its client has yet to begin its commit, and will find the counters watched.
std::vector<TransactionId> may_be_committing() {
  const std::span processes(ProcGlobal->allProcs, ProcGlobal->allProcCount + max_prepared_xacts);
  std::vector<TransactionId> xids;
  xids.reserve(processes.size());  // Nothing may throw under the lock.
  LWLockAcquire(ProcArrayLock, LW_SHARED);
  for (const PGPROC& process : processes) {
    // What is prepared in another database may change a role.
    const bool is_prepared = process.pid == 0;
    const bool is_busy_here =
        process.databaseId == MyDatabaseId && process.wait_event_info != WAIT_EVENT_CLIENT_READ;
    if (is_prepared || is_busy_here) xids.push_back(process.xid);
  }
  LWLockRelease(ProcArrayLock);
  // The entry of a prepared transaction keeps its xid after it has ended.
  std::erase_if(xids, [](TransactionId xid) {
    return !TransactionIdIsValid(xid) || !pg::call([&] { return TransactionIdIsInProgress(xid); });
  });
  std::ranges::sort(xids);
  return xids;
}

}  // namespace

void UncountedCommits::add_running() { xids_ = may_be_committing(); }

void UncountedCommits::forget_ended() {
  if (xids_.empty()) return;
  const std::vector<TransactionId> running = may_be_committing();
  std::erase_if(xids_,
                [&](TransactionId xid) { return !std::ranges::binary_search(running, xid); });
}

}  // namespace live_views::worker
