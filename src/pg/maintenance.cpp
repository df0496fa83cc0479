#include "pg/maintenance.hpp"

extern "C" {
#include "catalog/pg_authid.h"
#include "commands/tablecmds.h"
}

namespace live_views::pg {

Bitmapset* columns_that_block_hot(Relation relation) {
#if PG_VERSION_NUM >= 160000
  return RelationGetIndexAttrBitmap(relation, INDEX_ATTR_BITMAP_HOT_BLOCKING);
#else
  return RelationGetIndexAttrBitmap(relation, INDEX_ATTR_BITMAP_ALL);
#endif
}

BlockNumber count_blocks(Oid table) {
  Relation relation = table_open(table, NoLock);
  const BlockNumber blocks = RelationGetNumberOfBlocks(relation);
  table_close(relation, NoLock);
  return blocks;
}

IndexScanDesc begin_index_scan(Relation heap, Relation index, int keys) {
#if PG_VERSION_NUM >= 180000
  return index_beginscan(heap, index, GetActiveSnapshot(), nullptr, keys, 0);
#else
  return index_beginscan(heap, index, GetActiveSnapshot(), keys, 0);
#endif
}

bool is_never_null(TupleDesc columns, int index) {
#if PG_VERSION_NUM >= 180000
  return TupleDescCompactAttr(columns, index)->attnullability == ATTNULLABLE_VALID;
#else
  return TupleDescAttr(columns, index)->attnotnull;
#endif
}

void take_unchecked_range_table(Query* query, const ParseState* parser) {
  query->rtable = parser->p_rtable;
#if PG_VERSION_NUM >= 160000
  query->rteperminfos = parser->p_rteperminfos;
  linitial_node(RTEPermissionInfo, query->rteperminfos)->requiredPerms = 0;
#else
  linitial_node(RangeTblEntry, query->rtable)->requiredPerms = 0;
#endif
}

bool may_create_databases() {
  if (superuser()) return true;
  HeapTuple role = SearchSysCache1(AUTHOID, ObjectIdGetDatum(GetUserId()));
  if (role == nullptr) return false;
  const bool may = reinterpret_cast<Form_pg_authid>(GETSTRUCT(role))->rolcreatedb;
  ReleaseSysCache(role);
  return may;
}

Oid lock_for_refresh(const RangeVar* view, LOCKMODE mode) {
#if PG_VERSION_NUM >= 170000
  return RangeVarGetRelidExtended(view, mode, 0, RangeVarCallbackMaintainsTable, nullptr);
#else
  return RangeVarGetRelidExtended(view, mode, 0, RangeVarCallbackOwnsTable, nullptr);
#endif
}

}  // namespace live_views::pg
