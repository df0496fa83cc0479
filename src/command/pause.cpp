// live_views.pause and live_views.resume

#include "catalog/live_view.hpp"
#include "catalog/saved_settings.hpp"
#include "pg/compat.hpp"
#include "pg/sql_function.hpp"
#include "shared/own_writes.hpp"

namespace live_views::command {
namespace {

Datum change_pause(Oid view, bool paused) {
  PreventCommandIfReadOnly(paused ? "live_views.pause()" : "live_views.resume()");
  catalog::require_live_view(view);
  if (!pg::owns_relation(view))
    aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_MATVIEW, get_rel_name(view));
  LockRelationOid(view, ShareUpdateExclusiveLock);
  catalog::require_live_view(view);
  shared::end_ddl(shared::begin_ddl(shared::DdlScope::database));
  catalog::set_paused(view, paused);
  // Even if it was not paused, this ends the wait of a view that has failed.
  CacheInvalidateRelcacheByRelid(view);
  PG_RETURN_VOID();
}

}  // namespace
}  // namespace live_views::command

LIVE_VIEWS_SQL_FUNCTION(live_views_pause) {
  return live_views::command::change_pause(PG_GETARG_OID(0), true);
}

LIVE_VIEWS_SQL_FUNCTION(live_views_resume) {
  return live_views::command::change_pause(PG_GETARG_OID(0), false);
}
