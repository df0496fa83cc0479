#include "subscribe/reader.hpp"

#include <bitset>

#include "catalog/saved_settings.hpp"
#include "eval/heap_reader.hpp"
#include "read/view_wait.hpp"
#include "shared/options.hpp"
#include "shared/requirements.hpp"
#include "subscribe/grantees.hpp"
#include "subscribe/refusal.hpp"
#include "subscribe/waiting.hpp"

namespace live_views::subscribe {
namespace {

constexpr int kPatienceOfWriter = 5000;
constexpr std::size_t kArrivalBits = 1 << 18;

/// Tells the worker that the view has a subscriber. False if its log is being removed.
bool renew_lease(Oid view) {
  if (RecoveryInProgress()) return true;
  const TimestampTz now = GetCurrentTimestamp();
  return with_stream(view, [&](Stream& stream) {
    stream.last_read = now;
    return !stream.ending;
  });
}

/// The lock comes first, since a rewritten view looks empty to an earlier snapshot. The snapshot is
/// new at any isolation level: a stream has its own order.
void lock_and_look(Oid view) {
  LockRelationOid(view, AccessShareLock);
  read::require_readable_view(view);
  PushActiveSnapshot(GetLatestSnapshot());
}

void stop_looking(Oid view) {
  PopActiveSnapshot();
  UnlockRelationOid(view, AccessShareLock);
}

/// As the transaction that creates, refreshes or indexes a view does.
bool keeps_worker_out(Oid view) {
  Relation relation = try_relation_open(view, AccessShareLock);
  if (relation == nullptr) return false;
  const bool locked = CheckRelationLockedByMe(relation, ShareLock, true);
  relation_close(relation, AccessShareLock);
  return locked;
}

void await_earlier_commits(Oid view) {
  if (shared::options.max_staleness != 0 || keeps_worker_out(view)) return;
  if (RecoveryInProgress()) {
    read::require_readable_view(view);
    return read::raise_if_not_maintained(view);
  }
  read::wait_until_stored(
      view, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), shared::options.max_read_wait));
}

void ask_worker_to_log(Oid view, TimestampTz deadline) {
  if (RecoveryInProgress()) {
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("a standby cannot start to log the changes of \"%s\"", get_rel_name(view)),
            errhint("Keep them logged with live_views.create_subscription on the primary."));
  }
  if (GetCurrentTimestamp() >= deadline) {
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("could not start to log the changes of \"%s\"", get_rel_name(view)),
            errdetail("The worker is busy, or waits for a transaction that has written."),
            errhint("Commit first if this transaction has. See live_views.status."));
  }
  with_stream(view, [](Stream& stream) { return stream.wanted = true; });
  ++start_requests();
  const shared::Database* database = shared::find_database();
  if (database == nullptr) return;
  LWLockAcquire(shared::lock(), LW_SHARED);
  const shared::Failure failure = database->failure;
  LWLockRelease(shared::lock());
  if (failure && database->first_lane().pid == 0) shared::raise_failure(failure);
  database->wake_lanes();
}

}  // namespace

Cursor start_reading(Oid view, EState* statement) {
  const StreamId stream = stream_of(view);
  // A worker that is starting waits for every transaction that has written, perhaps this one.
  const int patience = TransactionIdIsValid(GetTopTransactionIdIfAny()) ? kPatienceOfWriter
                                                                        : shared::options.timeout;
  const TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), patience);
  await_earlier_commits(view);
  if (keeps_worker_out(view)) {
    // Several transactions may be indexing it.
    LockDatabaseObject(catalog::OwnTable::find(ChangeLog::kTable), view, 0, ExclusiveLock);
    const ChangeLog log = ChangeLog::for_writing();
    log.start(stream);
    log.close();
    CommandCounterIncrement();
  }
  while (true) {
    const uint64 rings = bell_of(view).rings;
    const bool stays = renew_lease(view);
    lock_and_look(view);
    const ChangeLog log = ChangeLog::for_reading();
    const std::optional<LogPart> last = log.last(stream);
    log.close();
    if (last && admits(last->grantees, GetUserId(), last->step) &&
        (stays || keeps_worker_out(view))) {
      make_durable(view, last->step);
      return {stream, last->step, shape_of(view)};
    }
    stop_looking(view);
    ask_worker_to_log(view, deadline);
    wait_for_bell(bell_of(view), rings, deadline, statement);
  }
}

void Reader::run() {
  const Oid view = request_.view;
  std::optional<Cursor> after = request_.after;
  if (!after) {
    after = start_reading(view, request_.statement);
    if (request_.snapshot) {
      return_snapshot(*after);
      return stop_looking(view);
    }
    stop_looking(view);
  }
  while (true) {
    const uint64 rings = bell_of(view).rings;
    const bool is_last_look = GetCurrentTimestamp() >= request_.deadline;
    renew_lease(view);
    // Also reports a view that has failed, which would otherwise pass for a quiet one.
    if (is_last_look && request_.after) await_earlier_commits(view);
    lock_and_look(view);
    check_cursor(*after);
    if (request_.snapshot) {
      return_snapshot(*after);
    } else if (skip_to_changes(*after)) {
      return_changes(*after);
    } else if (is_last_look) {
      make_durable(view, after->step);
      with_output([&] { return_nothing(after->step); });
    }
    stop_looking(view);
    if (output_.rows() > 0) return;
    wait_for_bell(bell_of(view), rings, request_.deadline, request_.statement);
  }
}

void Reader::check_cursor(const Cursor& cursor) const {
  const ChangeLog log = ChangeLog::for_reading();
  const Loss loss = log.check(cursor, request_.view, GetUserId());
  log.close();
  if (loss != Loss::none) raise_loss(loss, request_.subscription);
}

bool Reader::skip_to_changes(Cursor& after) {
  bool found = false;
  const ChangeLog log = ChangeLog::for_reading();
  log.for_each_after(after.stream, after.step, [&](const LogPart& part) {
    found = !part.is_empty();
    if (!found) after.step = part.step;
    return !found;
  });
  log.close();
  return found;
}

/// Values are shown under the view's settings, so that a row reads the same to every session.
/// `body` may run twice.
template <class Body>
void Reader::with_output(Body body) {
  Relation view = relation_open(request_.view, NoLock);
  shape_ = shape_of(request_.view);
  output_.open(view);
  const int level = NewGUCNestLevel();
  catalog::apply_settings(catalog::saved_settings(request_.view));
  // One subtransaction for all rows, and one for each value only once some value has failed.
  if (is_refused(body)) {
    output_.start_over();
    body();
  }
  AtEOXact_GUC(false, level);
  relation_close(view, NoLock);
}

void Reader::begin_step(Step step) {
  char* cursor = format_cursor({stream_of(request_.view), step, shape_});
  output_.begin_step(cursor);
  pfree(cursor);
}

void Reader::return_nothing(Step step) {
  begin_step(step);
  output_.add_nothing();
}

void Reader::return_changes(const Cursor& after) {
  Step step = 0;
  with_output([&] {
    step = after.step;
    const ChangeLog log = ChangeLog::for_reading();
    log.for_each_after(after.stream, after.step, [&](const LogPart& part) {
      if (part.step != step) {
        output_.end_step();
        if (output_.rows() >= request_.max_rows) return false;
        step = part.step;
        begin_step(step);
      }
      part.for_each_change(
          [&](engine::Row row, engine::Weight weight) { output_.add(row, weight); });
      return true;
    });
    output_.end_step();
    log.close();
  });
  make_durable(request_.view, step);
}

/// The stored rows, less the changes since the cursor.
void Reader::return_rows_at(const Cursor& cursor) {
  eval::HeapReader heap(request_.view, nullptr);
  if (!RelationIsPopulated(heap.relation())) {
    throw pg::Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                    "live view \"" + std::string(RelationGetRelationName(heap.relation())) +
                        "\" has not been populated",
                    {}, "Use the REFRESH LIVE VIEW command.");
  }
  eval::RowTally difference;
  // By hash, the rows that have arrived since. No other stored row needs to be held.
  std::bitset<kArrivalBits> arrived;
  pg::call([&] {
    const ChangeLog log = ChangeLog::for_reading();
    log.for_each_after(cursor.stream, cursor.step, [&](const LogPart& part) {
      part.for_each_change([&](engine::Row row, engine::Weight weight) {
        difference.add(row, -weight);
        if (weight > 0) arrived[row.hash() % kArrivalBits] = true;
      });
      return true;
    });
    log.close();
  });
  heap.scan(0, MaxBlockNumber, [&](engine::Row row, ItemPointerData /*tid*/) {
    if (!difference.is_unused() && arrived[row.hash() % kArrivalBits]) {
      difference.add(row, 1);
    } else {
      output_.add(row, 1);
    }
  });
  heap.close();
  difference.for_each_batch([&](const engine::Delta& batch) {
    for (const auto [row, weight] : batch) {
      if (weight < 0) elog(ERROR, "the change log has a row that its view lacks");
      output_.add(row, weight);
    }
  });
  difference.clear();
}

void Reader::return_snapshot(const Cursor& cursor) {
  with_output([&] {
    begin_step(cursor.step);
    return_rows_at(cursor);
    output_.end_step();
    if (output_.rows() == 0) output_.add_nothing();
  });
}

}  // namespace live_views::subscribe
