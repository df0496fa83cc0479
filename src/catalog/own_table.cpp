#include "catalog/own_table.hpp"

#include "pg/compat.hpp"

namespace live_views::catalog {

Oid OwnTable::find(const char* name) {
  return get_relname_relid(name, get_namespace_oid("live_views", true));
}

OwnTable::OwnTable(const char* name, LOCKMODE lock) : lock_(lock) {
  const Oid table = find(name);
  if (!OidIsValid(table)) elog(ERROR, "table live_views.%s is missing", name);
  table_ = table_open(table, lock);
  list_free(RelationGetIndexList(table_));
  key_ = index_open(table_->rd_pkindex, AccessShareLock);
}

void OwnTable::close() const {
  index_close(key_, AccessShareLock);
  table_close(table_, lock_ == AccessShareLock ? lock_ : NoLock);
}

void OwnTable::insert(std::span<const Datum> values) const {
  EState* state = CreateExecutorState();
  const MemoryContext caller = MemoryContextSwitchTo(state->es_query_cxt);
  TupleTableSlot* row = table_slot_create(table_, nullptr);
  std::ranges::copy(values, row->tts_values);
  std::fill_n(row->tts_isnull, values.size(), false);
  ExecStoreVirtualTuple(row);
  table_tuple_insert(table_, row, GetCurrentCommandId(true), TABLE_INSERT_NO_LOGICAL, nullptr);

  ResultRelInfo target{};
  InitResultRelInfo(&target, table_, 0, nullptr, 0);
  ExecOpenIndices(&target, false);
  pg::insert_index_entries(&target, row, state, pg::IndexUpdate::all);
  ExecCloseIndices(&target);
  ExecDropSingleTupleTableSlot(row);
  MemoryContextSwitchTo(caller);
  FreeExecutorState(state);
}

void OwnTable::remove(ItemPointerData row) const { simple_heap_delete(table_, &row); }

}  // namespace live_views::catalog
