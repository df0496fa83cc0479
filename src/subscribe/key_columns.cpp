#include "subscribe/key_columns.hpp"

#include <optional>

#include "catalog/live_view.hpp"
#include "pg/list.hpp"
#include "pg/sql_function.hpp"
#include "read/view_wait.hpp"
#include "subscribe/arguments.hpp"

extern "C" {
#include "optimizer/planmain.h"
}

namespace live_views::subscribe {
namespace {

bool query_is_unique_in(Query* query, TupleDesc descriptor, const Bitmapset* columns) {
  List* numbers = NIL;
  List* equalities = NIL;
  for (int column = -1; (column = bms_next_member(columns, column)) >= 0;) {
    const Oid type = TupleDescAttr(descriptor, column)->atttypid;
    numbers = lappend_int(numbers, column + 1);
    equalities = lappend_oid(equalities, lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr);
  }
  return query_is_distinct_for(query, numbers, equalities);
}

/// The key of a unique index on some of the given columns.
std::optional<ViewKey> key_of_index(Relation view, const Bitmapset* allowed) {
  for (const Oid index : pg::Each<Oid>(RelationGetIndexList(view))) {
    HeapTuple row = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
    if (row == nullptr) continue;
    const auto* form = reinterpret_cast<Form_pg_index>(GETSTRUCT(row));
    bool usable = form->indisunique && form->indisvalid &&
                  heap_attisnull(row, Anum_pg_index_indpred, nullptr);
    Bitmapset* columns = nullptr;
    for (int position = 0; usable && position < form->indnkeyatts; ++position) {
      const int column = form->indkey.values[position] - 1;
      usable = column >= 0 && bms_is_member(column, allowed);
      if (usable) columns = bms_add_member(columns, column);
    }
    const ViewKey key{columns, form->indnullsnotdistinct ? nullptr : columns};
    ReleaseSysCache(row);
    if (usable) return key;
  }
  return std::nullopt;
}

Bitmapset* columns_named(Relation view, ArrayType* names) {
  Datum* values = nullptr;
  bool* nulls = nullptr;
  int count = 0;
  deconstruct_array(names, TEXTOID, -1, false, TYPALIGN_INT, &values, &nulls, &count);
  Bitmapset* columns = nullptr;
  for (int index = 0; index < count; ++index) {
    if (nulls[index]) raise_null_argument("a key column");
    const char* name = TextDatumGetCString(values[index]);
    const AttrNumber number = get_attnum(RelationGetRelid(view), name);
    if (number <= 0) {
      ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
              errmsg("column \"%s\" of live view \"%s\" does not exist", name,
                     RelationGetRelationName(view)));
    }
    columns = bms_add_member(columns, number - 1);
  }
  return columns;
}

}  // namespace

ViewKey resolve_key(Relation view, ArrayType* names) {
  const TupleDesc descriptor = RelationGetDescr(view);
  Query* query = catalog::defining_query(view);
  Bitmapset* columns = names == nullptr ? bms_add_range(nullptr, 0, descriptor->natts - 1)
                                        : columns_named(view, names);
  if (query_is_unique_in(query, descriptor, columns)) {
    for (int column = descriptor->natts - 1; names == nullptr && column >= 0; --column) {
      Bitmapset* fewer = bms_del_member(bms_copy(columns), column);
      if (query_is_unique_in(query, descriptor, fewer)) columns = fewer;
    }
    return {columns, nullptr};
  }
  if (const std::optional<ViewKey> key = key_of_index(view, columns)) {
    return {names == nullptr ? key->columns : columns, key->needed};
  }
  const char* name = RelationGetRelationName(view);
  ereport(
      ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
      names == nullptr ? errmsg("live view \"%s\" has no key", name)
                       : errmsg("those columns are not a key of live view \"%s\"", name),
      errdetail("A key is the columns of the view's GROUP BY or DISTINCT, or of a unique index."),
      errhint("Create a unique index on the view."));
}

}  // namespace live_views::subscribe

LIVE_VIEWS_SQL_FUNCTION(live_views_key_columns) {
  using namespace live_views;
  const Oid view = DatumGetObjectId(subscribe::required_argument(fcinfo, 0, "view"));
  read::require_readable_view(view);
  Relation relation = relation_open(view, AccessShareLock);
  const subscribe::ViewKey key =
      subscribe::resolve_key(relation, PG_ARGISNULL(1) ? nullptr : PG_GETARG_ARRAYTYPE_P(1));
  relation_close(relation, NoLock);
  ArrayBuildState* names = initArrayResult(TEXTOID, CurrentMemoryContext, false);
  for (int column = -1; (column = bms_next_member(key.columns, column)) >= 0;) {
    accumArrayResult(names, CStringGetTextDatum(get_attname(view, column + 1, false)), false,
                     TEXTOID, CurrentMemoryContext);
  }
  return makeArrayResult(names, CurrentMemoryContext);
}
