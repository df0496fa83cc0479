#include "subscribe/subscription_table.hpp"

#include <array>

#include "catalog/own_table.hpp"
#include "pg/list.hpp"

extern "C" {
#include "common/hashfn.h"
}

namespace live_views::subscribe {
namespace {

constexpr std::size_t kPlaceColumns = 6;

List* read_subscriptions(std::span<ScanKeyData> conditions) {
  const catalog::OwnTable table(kSubscriptionTable, AccessShareLock);
  Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
  List* subscriptions = NIL;
  table.scan(conditions, snapshot, ForwardScanDirection, [&](HeapTuple row) {
    std::array<Datum, kPlaceColumns> values{};
    std::array<bool, kPlaceColumns> nulls{};
    heap_deform_tuple(row, RelationGetDescr(table.get()), values.data(), nulls.data());
    const auto [stream, step, shape, owner, snapshot_due, name] = values;
    auto* subscription = static_cast<Subscription*>(palloc(sizeof(Subscription)));
    *subscription = {TextDatumGetCString(name),
                     {DatumGetInt64(stream), DatumGetInt64(step), Shape(DatumGetInt64(shape))},
                     DatumGetObjectId(owner),
                     DatumGetBool(snapshot_due),
                     row->t_self};
    subscriptions = lappend(subscriptions, subscription);
    return true;
  });
  UnregisterSnapshot(snapshot);
  table.close();
  return subscriptions;
}

}  // namespace

List* all_subscriptions() { return read_subscriptions({}); }

std::optional<Subscription> find_subscription(const char* name) {
  ScanKeyData condition;
  ScanKeyInit(&condition, 1, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(name));
  // One that was copied in from elsewhere may have the name of one of ours.
  std::optional<Subscription> found;
  for (const auto* subscription : pg::Each<Subscription>(read_subscriptions({&condition, 1}))) {
    if (!found || is_local(subscription->cursor.stream)) found = *subscription;
  }
  return found;
}

void raise_no_subscription(const char* name) {
  ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
          errmsg("subscription \"%s\" does not exist", name));
}

void raise_not_owner(const char* name) {
  ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
          errmsg("must be owner of subscription \"%s\"", name));
}

void check_is_own(const Subscription& subscription) {
  if (!is_local(subscription.cursor.stream)) raise_loss(Loss::other_database, subscription.name);
  if (!has_privs_of_role(GetUserId(), subscription.owner)) raise_not_owner(subscription.name);
}

Subscription own_subscription(const char* name) {
  const std::optional<Subscription> subscription = find_subscription(name);
  if (!subscription) raise_no_subscription(name);
  check_is_own(*subscription);
  return *subscription;
}

void lock_subscription(const char* name) {
  const uint32 hash = hash_bytes(reinterpret_cast<const unsigned char*>(name), strlen(name));
  LockDatabaseObject(catalog::OwnTable::find(kSubscriptionTable), hash, 0, ExclusiveLock);
}

void insert_subscription(const Subscription& subscription) {
  const catalog::OwnTable table(kSubscriptionTable, RowExclusiveLock);
  table.insert(std::array<Datum, kPlaceColumns>{
      Int64GetDatum(subscription.cursor.stream), Int64GetDatum(subscription.cursor.step),
      Int64GetDatum(subscription.cursor.shape), ObjectIdGetDatum(subscription.owner),
      BoolGetDatum(subscription.snapshot_due), CStringGetTextDatum(subscription.name)});
  table.close();
  CommandCounterIncrement();
}

void delete_subscription(const Subscription& subscription) {
  const catalog::OwnTable table(kSubscriptionTable, RowExclusiveLock);
  table.remove(subscription.row);
  table.close();
  CommandCounterIncrement();
}

void delete_subscriptions(StreamId stream) {
  for (const auto* subscription : pg::Each<Subscription>(all_subscriptions())) {
    if (subscription->cursor.stream == stream) delete_subscription(*subscription);
  }
}

}  // namespace live_views::subscribe
