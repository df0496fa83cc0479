// live_views.wait

#include "pg/sql_function.hpp"
#include "read/view_wait.hpp"

LIVE_VIEWS_SQL_FUNCTION(live_views_wait) {
  using namespace live_views;
  if (PG_ARGISNULL(0)) {
    ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("view must not be null"));
  }
  const Oid view = PG_GETARG_OID(0);
  read::require_readable_view(view);
  if (!read::wait_until_stored(view, PG_ARGISNULL(1) ? 0 : pg::from_now(PG_GETARG_DATUM(1)))) {
    ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
            errmsg("timed out waiting for live view \"%s\"", get_rel_name(view)),
            errhint("live_views.status shows what it is doing."));
  }
  PG_RETURN_VOID();
}
