#include "catalog/live_view.hpp"

#include "pg/nodes.hpp"

extern "C" {
#include "rewrite/prs2lock.h"
}

namespace live_views::catalog {
namespace {

bool describes_live_view(HeapTuple row, Oid access_method) {
  const auto* relation = reinterpret_cast<Form_pg_class>(GETSTRUCT(row));
  return relation->relkind == RELKIND_MATVIEW && relation->relam == access_method;
}

}  // namespace

Oid live_access_method() { return get_am_oid(kAccessMethod, true); }

bool is_live_view(Oid relation) {
  HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
  if (row == nullptr) return false;
  const bool live = describes_live_view(row, live_access_method());
  ReleaseSysCache(row);
  return live;
}

void require_live_view(Oid relation) {
  if (is_live_view(relation)) return;
  const char* name = get_rel_name(relation);
  if (name == nullptr) {
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
            errmsg("live view with OID %u does not exist", relation));
  }
  ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a live view", name),
          get_rel_relkind(relation) == RELKIND_MATVIEW
              ? errhint("ALTER MATERIALIZED VIEW ... SET ACCESS METHOD live makes it one.")
              : 0);
}

List* list_live_views() {
  const Oid access_method = live_access_method();
  if (!OidIsValid(access_method)) return NIL;
  List* views = NIL;
  Relation classes = table_open(RelationRelationId, AccessShareLock);
  SysScanDesc scan = systable_beginscan(classes, InvalidOid, false, nullptr, 0, nullptr);
  while (HeapTuple row = systable_getnext(scan)) {
    if (!describes_live_view(row, access_method)) continue;
    views = lappend_oid(views, reinterpret_cast<Form_pg_class>(GETSTRUCT(row))->oid);
  }
  systable_endscan(scan);
  table_close(classes, AccessShareLock);
  return views;
}

bool reads_live_view(const RangeTblEntry* entry) {
  return entry->rtekind == RTE_RELATION && entry->relkind == RELKIND_MATVIEW && entry->inFromCl &&
         is_live_view(entry->relid);
}

Query* defining_query(Relation view) {
  if (view->rd_rules == nullptr || view->rd_rules->numLocks != 1) {
    elog(ERROR, "live view \"%s\" has no single defining rule", RelationGetRelationName(view));
  }
  return pg::copy_node(linitial_node(Query, view->rd_rules->rules[0]->actions));
}

pg::FileId current_file(Oid relation) {
  Relation opened = try_relation_open(relation, NoLock);
  if (opened == nullptr) return 0;
  const pg::FileId file = pg::file_of(opened);
  relation_close(opened, NoLock);
  return file;
}

RangeVar* qualified_name(Oid relation) {
  return makeRangeVar(get_namespace_name(get_rel_namespace(relation)), get_rel_name(relation), -1);
}

bool is_populated(Oid view) {
  HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(view));
  if (row == nullptr) return false;
  const bool populated = reinterpret_cast<Form_pg_class>(GETSTRUCT(row))->relispopulated;
  ReleaseSysCache(row);
  return populated;
}

void raise_unpopulated(Oid view) {
  ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
          errmsg("materialized view \"%s\" has not been populated", get_rel_name(view)),
          errhint("Use the REFRESH MATERIALIZED VIEW command."));
}

}  // namespace live_views::catalog
