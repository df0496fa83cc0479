#include "read/standby_notices.hpp"

#include <array>

#include "catalog/own_table.hpp"
#include "shared/requirements.hpp"

namespace live_views::read {
namespace {

/// What the columns of the change log hold in the row of a notice.
enum NoticeColumn { kStream, kView, kReason, kSqlstate, kPart, kHint, kMessage, kNoticeColumns };

template <class Visit>
void visit_notice(const catalog::OwnTable& table, Oid view, Snapshot snapshot, Visit visit) {
  std::array<ScanKeyData, 2> conditions{};
  ScanKeyInit(&conditions[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(kStreamOfNotices));
  ScanKeyInit(&conditions[1], 2, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(int64{view}));
  table.scan(conditions, snapshot, ForwardScanDirection, [&](HeapTuple row) {
    visit(row);
    return false;
  });
}

}  // namespace

shared::Phase StandbyNotice::phase() const {
  if (failure) return shared::Phase::error;
  return reason == Reason::paused ? shared::Phase::paused : shared::Phase::behind;
}

bool StandbyNotice::operator==(const StandbyNotice& other) const {
  return reason == other.reason && failure.sqlstate == other.failure.sqlstate &&
         strcmp(failure.message.data(), other.failure.message.data()) == 0;
}

std::optional<StandbyNotice> find_notice(Oid view, Snapshot snapshot) {
  const catalog::OwnTable table(kLogTable, AccessShareLock);
  std::optional<StandbyNotice> notice;
  visit_notice(table, view, snapshot, [&](HeapTuple row) {
    std::array<Datum, kNoticeColumns> values{};
    std::array<bool, kNoticeColumns> nulls{};
    heap_deform_tuple(row, RelationGetDescr(table.get()), values.data(), nulls.data());
    notice = {static_cast<StandbyNotice::Reason>(DatumGetInt64(values[kReason]))};
    notice->failure.set(static_cast<int>(DatumGetInt64(values[kSqlstate])),
                        TextDatumGetCString(values[kMessage]), TextDatumGetCString(values[kHint]));
  });
  table.close();
  return notice;
}

void store_notice(Oid view, const std::optional<StandbyNotice>& notice) {
  const catalog::OwnTable table(kLogTable, RowExclusiveLock);
  visit_notice(table, view, SnapshotSelf, [&](HeapTuple row) { table.remove(row->t_self); });
  if (notice) {
    std::array<Datum, kNoticeColumns> values{};
    values[kStream] = Int64GetDatum(kStreamOfNotices);
    values[kView] = Int64GetDatum(int64{view});
    values[kReason] = Int64GetDatum(static_cast<int64>(notice->reason));
    values[kSqlstate] = Int64GetDatum(notice->failure.sqlstate);
    values[kPart] = Int32GetDatum(0);
    values[kHint] = CStringGetTextDatum(notice->failure.hint.data());
    values[kMessage] = CStringGetTextDatum(notice->failure.message.data());
    table.insert(values);
  }
  table.close();
}

void raise_if_not_maintained(Oid view) {
  Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
  const std::optional<StandbyNotice> notice = find_notice(view, snapshot);
  UnregisterSnapshot(snapshot);
  if (!notice || notice->reason == StandbyNotice::Reason::behind) return;
  shared::raise_failure(notice->failure ? notice->failure : shared::view_is_paused());
}

}  // namespace live_views::read
