// live_views.create_subscription, acknowledge, drop_subscription and subscriptions.

#include <array>

#include "pg/compat.hpp"
#include "pg/list.hpp"
#include "pg/sql_function.hpp"
#include "read/view_wait.hpp"
#include "subscribe/arguments.hpp"
#include "subscribe/reader.hpp"
#include "subscribe/subscription_table.hpp"

namespace live_views::subscribe {
namespace {

constexpr std::size_t kLongestName = 200;
/// The worker reads them all once a second.
constexpr int kMostSubscriptions = 4096;

void check_name(const char* name) {
  if (*name != '\0' && strlen(name) <= kLongestName) return;
  ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
          errmsg("the name of a subscription must be 1 to %zu bytes long", kLongestName));
}

bool create_subscription(const char* name, Oid view, bool snapshot, bool if_not_exists) {
  PreventCommandIfReadOnly("live_views.create_subscription");
  check_name(name);
  read::require_readable_view(view);
  if (!find_subscription(name)) {
    if (list_length(all_subscriptions()) >= kMostSubscriptions) {
      ereport(
          ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
          errmsg("a database cannot have more than %d named subscriptions", kMostSubscriptions));
    }
    const Cursor cursor = start_reading(view, nullptr);
    PopActiveSnapshot();
    lock_subscription(name);
    if (!find_subscription(name)) {
      insert_subscription({name, cursor, GetUserId(), snapshot, {}});
      return true;
    }
  }
  if (if_not_exists && view_of(own_subscription(name).cursor.stream) == view) return false;
  ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
          errmsg("subscription \"%s\" already exists", name),
          if_not_exists ? errdetail("It belongs to another view.") : 0);
}

/// Finds a subscription and locks it, after its view: dropping that would remove it too. `check`
/// raises for a caller who has no business holding those locks.
std::optional<Subscription> find_locked(const char* name, void (*check)(const Subscription&)) {
  for (std::optional<StreamId> locked;;) {
    const std::optional<Subscription> subscription = find_subscription(name);
    if (subscription) check(*subscription);
    if (!subscription || subscription->cursor.stream == locked) return subscription;
    locked = subscription->cursor.stream;
    if (is_local(*locked)) LockRelationOid(view_of(*locked), AccessShareLock);
    lock_subscription(name);
  }
}

void acknowledge(const char* name, const Cursor& cursor) {
  PreventCommandIfReadOnly("live_views.acknowledge");
  const std::optional<Subscription> found = find_locked(name, check_is_own);
  if (!found) raise_no_subscription(name);
  Subscription subscription = *found;
  const Oid view = view_of(subscription.cursor.stream);
  read::require_readable_view(view);
  Loss loss = check_identity(cursor, view);
  if (loss == Loss::none && cursor.step >= subscription.cursor.step) {
    PushActiveSnapshot(GetLatestSnapshot());
    const ChangeLog log = ChangeLog::for_reading();
    loss = log.check(cursor, view, GetUserId());
    log.close();
    PopActiveSnapshot();
  }
  if (loss != Loss::none) raise_loss(loss, nullptr);
  if (cursor.step < subscription.cursor.step) return;
  if (cursor.step == subscription.cursor.step && !subscription.snapshot_due) return;
  delete_subscription(subscription);
  subscription.cursor = cursor;
  subscription.snapshot_due = false;
  insert_subscription(subscription);
}

/// The owners of the view and the database may, as it is their disk that it fills.
void check_may_drop(const Subscription& subscription) {
  if (has_privs_of_role(GetUserId(), subscription.owner) || pg::owns_database(MyDatabaseId)) return;
  const Oid view = view_of(subscription.cursor.stream);
  if (is_local(subscription.cursor.stream) && get_rel_name(view) != nullptr &&
      pg::owns_relation(view))
    return;
  raise_not_owner(subscription.name);
}

bool drop_subscription(const char* name, bool if_exists) {
  PreventCommandIfReadOnly("live_views.drop_subscription");
  const std::optional<Subscription> subscription = find_locked(name, check_may_drop);
  if (!subscription && !if_exists) raise_no_subscription(name);
  if (subscription) delete_subscription(*subscription);
  return subscription.has_value();
}

void describe_subscription(const Subscription& subscription, const ChangeLog& log,
                           ReturnSetInfo& result) {
  enum Column { kName, kView, kOwner, kCursor, kState, kPending, kLag, kError, kColumns };
  std::array<Datum, kColumns> values{};
  std::array<bool, kColumns> nulls{};
  nulls.fill(true);
  const auto set = [&](Column column, Datum value) {
    values[column] = value;
    nulls[column] = false;
  };
  const auto [stream, step, shape] = subscription.cursor;
  const Oid view = view_of(stream);
  const Loss loss = log.check(subscription.cursor, view, subscription.owner);

  set(kName, CStringGetTextDatum(subscription.name));
  set(kCursor, CStringGetTextDatum(format_cursor(subscription.cursor)));
  set(kState, CStringGetTextDatum(loss != Loss::none          ? "lost"
                                  : subscription.snapshot_due ? "new"
                                                              : "active"));
  if (is_local(stream)) {
    set(kView, ObjectIdGetDatum(view));
    set(kOwner, ObjectIdGetDatum(subscription.owner));
  }
  if (loss != Loss::none) {
    set(kError, CStringGetTextDatum(describe(loss)));
  } else if (pg::may_select(view)) {
    const std::optional<LogPart> next = log.first_after(stream, step);
    const std::optional<LogPart> last = log.last(stream);
    const TimestampTz now = GetCurrentTimestamp();
    set(kPending, Int64GetDatum(next && last ? last->bytes_after - next->bytes_before : 0));
    set(kLag, DirectFunctionCall2(timestamp_mi, TimestampTzGetDatum(now),
                                  TimestampTzGetDatum(next ? next->step : now)));
  }
  tuplestore_putvalues(result.setResult, result.setDesc, values.data(), nulls.data());
}

void list_subscriptions(ReturnSetInfo& result) {
  const List* subscriptions = all_subscriptions();
  PushActiveSnapshot(GetLatestSnapshot());
  const ChangeLog log = ChangeLog::for_reading();
  for (const auto* subscription : pg::Each<Subscription>(subscriptions))
    describe_subscription(*subscription, log, result);
  log.close();
  PopActiveSnapshot();
}

}  // namespace
}  // namespace live_views::subscribe

LIVE_VIEWS_SQL_FUNCTION(live_views_create_subscription) {
  using namespace live_views::subscribe;
  PG_RETURN_BOOL(create_subscription(required_text(fcinfo, 0, "name"),
                                     DatumGetObjectId(required_argument(fcinfo, 1, "view")),
                                     DatumGetBool(required_argument(fcinfo, 2, "snapshot")),
                                     DatumGetBool(required_argument(fcinfo, 3, "if_not_exists"))));
}

LIVE_VIEWS_SQL_FUNCTION(live_views_acknowledge) {
  using namespace live_views::subscribe;
  acknowledge(required_text(fcinfo, 0, "name"), parse_cursor(required_text(fcinfo, 1, "cursor")));
  PG_RETURN_VOID();
}

LIVE_VIEWS_SQL_FUNCTION(live_views_drop_subscription) {
  using namespace live_views::subscribe;
  PG_RETURN_BOOL(drop_subscription(required_text(fcinfo, 0, "name"),
                                   DatumGetBool(required_argument(fcinfo, 1, "if_exists"))));
}

LIVE_VIEWS_SQL_FUNCTION(live_views_subscriptions) {
  live_views::subscribe::list_subscriptions(live_views::pg::return_rows(fcinfo));
  return 0;
}
