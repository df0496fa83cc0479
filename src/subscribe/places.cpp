#include "subscribe/places.hpp"

#include <array>

#include "catalog/saved_settings.hpp"
#include "pg/list.hpp"
#include "subscribe/own_table.hpp"

extern "C" {
#include "catalog/indexing.h"
#include "executor/spi.h"
}

namespace live_views::subscribe {
namespace {

constexpr std::size_t kPlaceColumns = 6;

List* read_places(std::span<ScanKeyData> conditions) {
  const OwnTable table(kPlacesTable, AccessShareLock);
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

/// The statement's parameters are the table's columns.
bool change_place(const char* statement, const Place& place) {
  std::array<Oid, kPlaceColumns> types = {INT8OID, INT8OID, INT8OID, OIDOID, BOOLOID, TEXTOID};
  std::array<Datum, kPlaceColumns> values = {
      Int64GetDatum(place.cursor.stream), Int64GetDatum(place.cursor.step),
      Int64GetDatum(place.cursor.shape),  ObjectIdGetDatum(place.owner),
      BoolGetDatum(place.snapshot_due),   CStringGetTextDatum(place.name)};
  const OwnTable table(kPlacesTable, AccessShareLock);
  const Oid table_owner = table.get()->rd_rel->relowner;
  table.close();

  const catalog::Caller caller = catalog::become_owner(table_owner, "");
  SPI_connect();
  const int result = SPI_execute_with_args(statement, kPlaceColumns, types.data(), values.data(),
                                           nullptr, false, 0);
  if (result < 0)
    elog(ERROR, "could not change a subscription: %s", SPI_result_code_string(result));
  const bool changed = SPI_processed > 0;
  SPI_finish();
  catalog::leave_owner(caller);
  return changed;
}

}  // namespace

List* all_places() { return read_places({}); }

std::optional<Place> find_place(const char* name) {
  ScanKeyData condition;
  ScanKeyInit(&condition, 1, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(name));
  const List* places = read_places({&condition, 1});
  if (places == NIL) return std::nullopt;
  return *static_cast<Place*>(linitial(places));
}

void raise_no_subscription(const char* name) {
  ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
          errmsg("subscription \"%s\" does not exist", name));
}

void raise_not_owner(const char* name) {
  ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
          errmsg("must be owner of subscription \"%s\"", name));
}

Place own_place(const char* name) {
  const std::optional<Place> place = find_place(name);
  if (!place) raise_no_subscription(name);
  if (!is_local(place->cursor.stream)) raise_loss(Loss::other_database, name);
  if (!has_privs_of_role(GetUserId(), place->owner)) raise_not_owner(name);
  return *place;
}

bool insert_place(const Place& place) {
  return change_place(
      "INSERT INTO live_views.subscription_places VALUES ($1, $2, $3, $4, $5, $6)"
      " ON CONFLICT DO NOTHING",
      place);
}

bool advance_place(const char* name, const Cursor& cursor) {
  return change_place(
      "UPDATE live_views.subscription_places SET step = $2, shape = $3, snapshot_due = false"
      " WHERE name = $6 AND stream = $1 AND (step < $2 OR step = $2 AND snapshot_due)",
      {name, cursor, InvalidOid, false, {}});
}

bool delete_place(const char* name, StreamId stream) {
  return change_place("DELETE FROM live_views.subscription_places WHERE name = $6 AND stream = $1",
                      {name, {stream, 0, 0}, InvalidOid, false, {}});
}

void delete_places(StreamId stream) {
  const OwnTable table(kPlacesTable, RowExclusiveLock);
  for (auto* place : pg::Each<Place>(all_places())) {
    if (place->cursor.stream == stream) CatalogTupleDelete(table.get(), &place->row);
  }
  table.close();
}

}  // namespace live_views::subscribe
