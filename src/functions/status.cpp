// live_views.status

#include "catalog/live_view.hpp"
#include "catalog/saved_settings.hpp"
#include "pg/compat.hpp"
#include "pg/list.hpp"
#include "pg/sql_function.hpp"
#include "read/standby_notices.hpp"
#include "shared/requirements.hpp"

namespace live_views::functions {
namespace {

struct Report {
  shared::ViewStatus status;
  shared::Failure failure;
  int64 fallback_reads = 0;
  /// When its rows were last known to be right. Zero if never.
  TimestampTz right_at = 0;
};

/// Nothing is known of a view that the primary maintains, and it is given as live.
Report report_on_standby(Oid view) {
  const std::optional<read::StandbyNotice> notice = read::find_notice(view, GetActiveSnapshot());
  Report report;
  report.status.phase = notice ? notice->phase() : shared::Phase::live;
  if (notice) report.failure = notice->failure;
  return report;
}

Report report_on(Oid oid, TimestampTz now) {
  if (RecoveryInProgress()) return report_on_standby(oid);
  Report report;
  LWLockAcquire(shared::lock(), LW_SHARED);
  const shared::Database* database = shared::find_database();
  const shared::View* view = database == nullptr ? nullptr : shared::find_view(oid);
  bool over_limit = false;
  if (view != nullptr) {
    report = {view->status, view->failure, view->fallback_reads, view->status.live_clock};
    if (view->status.phase == shared::Phase::live && view->status.clock == shared::Clock::none) {
      const shared::Lane& lane = database->lanes[view->lane];
      report.right_at = lane.is_quiet(view->status.counters) ? now : lane.last_step.clock;
    }
  } else if (database != nullptr) {
    report.failure = database->failure;
    over_limit = !shared::has_room_for_view();
  }
  LWLockRelease(shared::lock());
  if (over_limit && !report.failure) report.failure = shared::too_many_views();
  if (report.failure) report.status.phase = shared::Phase::error;
  return report;
}

/// The catalogs know of some states before the worker does.
const char* state_name(Oid view, shared::Phase phase) {
  using shared::Phase;
  if (!catalog::is_populated(view)) return phase_name(Phase::unpopulated);
  if (RecoveryInProgress()) return phase == Phase::live ? "standby" : phase_name(phase);
  if (catalog::is_paused(view)) return phase_name(Phase::paused);
  return phase_name(phase == Phase::unpopulated || phase == Phase::paused ? Phase::starting
                                                                          : phase);
}

void put_status_row(ReturnSetInfo& result, Oid view) {
  const TimestampTz now = GetCurrentTimestamp();
  const Report report = report_on(view, now);
  const shared::ViewStatus& status = report.status;
  const bool may_see = pg::may_select(view);
  std::array<Datum, 10> values{};
  std::array<bool, 10> nulls{};
  std::size_t column = 0;
  const auto add = [&](Datum value, bool is_known = true) {
    values[column] = value;
    nulls[column++] = !is_known;
  };
  Interval lag{std::max<TimestampTz>(now - report.right_at, 0), 0, 0};
  const shared::Failure& failure = report.failure;
  const char* gap = failure.hint[0] == '\0' ? "" : ". ";

  add(ObjectIdGetDatum(view));
  add(CStringGetTextDatum(state_name(view, status.phase)));
  add(BoolGetDatum(status.incremental), status.fingerprint != 0);
  add(PointerGetDatum(&lag), report.right_at != 0);
  add(Int64GetDatum(status.state_bytes), may_see);
  add(CStringGetTextDatum(psprintf("%s%s%s", failure.message.data(), gap, failure.hint.data())),
      may_see && failure);
  add(Int64GetDatum(report.fallback_reads));
  add(Float8GetDatum(status.progress),
      status.phase == shared::Phase::loading ||
          (status.phase == shared::Phase::live && status.progress < 1));
  add(Int64GetDatum(status.rows_in), may_see);
  add(Int64GetDatum(status.rows_out), may_see);
  tuplestore_putvalues(result.setResult, result.setDesc, values.data(), nulls.data());
}

}  // namespace
}  // namespace live_views::functions

LIVE_VIEWS_SQL_FUNCTION(live_views_status) {
  using namespace live_views;
  ReturnSetInfo& result = pg::return_rows(fcinfo);
  for (const Oid view : pg::Each<Oid>(catalog::list_live_views())) {
    CHECK_FOR_INTERRUPTS();
    functions::put_status_row(result, view);
  }
  return 0;
}
