#include "read/halts.hpp"

#include <array>

#include "catalog/own_table.hpp"
#include "shared/requirements.hpp"

namespace live_views::read {
namespace {

/// What the columns of the change log hold in the row of a halt.
enum HaltColumn { kStream, kView, kReason, kSqlstate, kPart, kHint, kMessage, kHaltColumns };

template <class Visit>
void visit_halt(const catalog::OwnTable& table, Oid view, Snapshot snapshot, Visit visit) {
  std::array<ScanKeyData, 2> conditions{};
  ScanKeyInit(&conditions[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(kStreamOfHalts));
  ScanKeyInit(&conditions[1], 2, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(int64{view}));
  table.scan(conditions, snapshot, ForwardScanDirection, [&](HeapTuple row) {
    visit(row);
    return false;
  });
}

}  // namespace

shared::Phase Halt::phase() const {
  if (failure) return shared::Phase::error;
  return reason == Reason::paused ? shared::Phase::paused : shared::Phase::behind;
}

bool Halt::operator==(const Halt& other) const {
  return reason == other.reason && failure.sqlstate == other.failure.sqlstate &&
         strcmp(failure.message.data(), other.failure.message.data()) == 0;
}

std::optional<Halt> find_halt(Oid view, Snapshot snapshot) {
  const catalog::OwnTable table(kLogTable, AccessShareLock);
  std::optional<Halt> halt;
  visit_halt(table, view, snapshot, [&](HeapTuple row) {
    std::array<Datum, kHaltColumns> values{};
    std::array<bool, kHaltColumns> nulls{};
    heap_deform_tuple(row, RelationGetDescr(table.get()), values.data(), nulls.data());
    halt = {static_cast<Halt::Reason>(DatumGetInt64(values[kReason]))};
    halt->failure.set(static_cast<int>(DatumGetInt64(values[kSqlstate])),
                      TextDatumGetCString(values[kMessage]), TextDatumGetCString(values[kHint]));
  });
  table.close();
  return halt;
}

void store_halt(Oid view, const std::optional<Halt>& halt) {
  const catalog::OwnTable table(kLogTable, RowExclusiveLock);
  visit_halt(table, view, SnapshotSelf, [&](HeapTuple row) { table.remove(row->t_self); });
  if (halt) {
    std::array<Datum, kHaltColumns> values{};
    values[kStream] = Int64GetDatum(kStreamOfHalts);
    values[kView] = Int64GetDatum(int64{view});
    values[kReason] = Int64GetDatum(static_cast<int64>(halt->reason));
    values[kSqlstate] = Int64GetDatum(halt->failure.sqlstate);
    values[kPart] = Int32GetDatum(0);
    values[kHint] = CStringGetTextDatum(halt->failure.hint.data());
    values[kMessage] = CStringGetTextDatum(halt->failure.message.data());
    table.insert(values);
  }
  table.close();
}

void raise_if_halted(Oid view) {
  Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
  const std::optional<Halt> halt = find_halt(view, snapshot);
  UnregisterSnapshot(snapshot);
  if (!halt || halt->reason == Halt::Reason::behind) return;
  shared::raise_failure(halt->failure ? halt->failure : shared::view_is_paused());
}

}  // namespace live_views::read
