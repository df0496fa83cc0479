#include "subscribe/places.hpp"

#include <array>

#include "catalog/own_table.hpp"
#include "pg/list.hpp"

extern "C" {
#include "common/hashfn.h"
}

namespace live_views::subscribe {
namespace {

constexpr std::size_t kPlaceColumns = 6;

List* read_places(std::span<ScanKeyData> conditions) {
  const catalog::OwnTable table(kPlacesTable, AccessShareLock);
  Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
  List* places = NIL;
  table.scan(conditions, snapshot, ForwardScanDirection, [&](HeapTuple row) {
    std::array<Datum, kPlaceColumns> values{};
    std::array<bool, kPlaceColumns> nulls{};
    heap_deform_tuple(row, RelationGetDescr(table.get()), values.data(), nulls.data());
    const auto [stream, step, shape, owner, snapshot_due, name] = values;
    auto* place = static_cast<Place*>(palloc(sizeof(Place)));
    *place = {TextDatumGetCString(name),
              {DatumGetInt64(stream), DatumGetInt64(step), Shape(DatumGetInt64(shape))},
              DatumGetObjectId(owner),
              DatumGetBool(snapshot_due),
              row->t_self};
    places = lappend(places, place);
    return true;
  });
  UnregisterSnapshot(snapshot);
  table.close();
  return places;
}

}  // namespace

List* all_places() { return read_places({}); }

std::optional<Place> find_place(const char* name) {
  ScanKeyData condition;
  ScanKeyInit(&condition, 1, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(name));
  // One that was copied in from elsewhere may have the name of one of ours.
  std::optional<Place> found;
  for (const auto* place : pg::Each<Place>(read_places({&condition, 1}))) {
    if (!found || is_local(place->cursor.stream)) found = *place;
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

void check_is_own(const Place& place) {
  if (!is_local(place.cursor.stream)) raise_loss(Loss::other_database, place.name);
  if (!has_privs_of_role(GetUserId(), place.owner)) raise_not_owner(place.name);
}

Place own_place(const char* name) {
  const std::optional<Place> place = find_place(name);
  if (!place) raise_no_subscription(name);
  check_is_own(*place);
  return *place;
}

void lock_place(const char* name) {
  const uint32 hash = hash_bytes(reinterpret_cast<const unsigned char*>(name), strlen(name));
  LockDatabaseObject(catalog::OwnTable::find(kPlacesTable), hash, 0, ExclusiveLock);
}

void insert_place(const Place& place) {
  const catalog::OwnTable table(kPlacesTable, RowExclusiveLock);
  table.insert(std::array<Datum, kPlaceColumns>{
      Int64GetDatum(place.cursor.stream), Int64GetDatum(place.cursor.step),
      Int64GetDatum(place.cursor.shape), ObjectIdGetDatum(place.owner),
      BoolGetDatum(place.snapshot_due), CStringGetTextDatum(place.name)});
  table.close();
  CommandCounterIncrement();
}

void delete_place(const Place& place) {
  const catalog::OwnTable table(kPlacesTable, RowExclusiveLock);
  table.remove(place.row);
  table.close();
  CommandCounterIncrement();
}

void delete_places(StreamId stream) {
  for (const auto* place : pg::Each<Place>(all_places())) {
    if (place->cursor.stream == stream) delete_place(*place);
  }
}

}  // namespace live_views::subscribe
