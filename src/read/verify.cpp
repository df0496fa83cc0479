// live_views.verify

#include <map>

#include "catalog/saved_settings.hpp"
#include "eval/heap_reader.hpp"
#include "eval/memory_limit.hpp"
#include "pg/compat.hpp"
#include "pg/sql_function.hpp"
#include "read/settled.hpp"

namespace live_views::read {
namespace {

/// May raise.
const char* row_text(engine::Row row, TupleTableSlot* slot) {
  eval::unpack(row, ExecClearTuple(slot)->tts_values, slot->tts_isnull);
  return OidOutputFunctionCall(F_RECORD_OUT,
                               ExecFetchSlotHeapTupleDatum(ExecStoreVirtualTuple(slot)));
}

/// Stored rows count as positive, and the query's as negative.
void put_differences(ReturnSetInfo& result, Relation view) {
  const catalog::Inputs inputs = pg::call([&] { return catalog::analyze_view(view); });
  eval::apply_memory_limits();
  engine::RowCounts missing;
  eval::query_rows(inputs, CURSOR_OPT_PARALLEL_OK, [&](engine::Row row) { missing.add(row, 1); });
  eval::HeapReader reader(RelationGetRelid(view), nullptr);
  reader.scan(0, reader.blocks(), [&](engine::Row row, ItemPointerData) { missing.add(row, -1); });
  reader.close();

  // Rows can differ in bytes that mean nothing, such as those in the header of a composite value.
  std::map<std::string, int64> differences;
  TupleTableSlot* slot = pg::call([&] {
    return MakeSingleTupleTableSlot(CreateTupleDescCopy(RelationGetDescr(view)), &TTSOpsVirtual);
  });
  const pg::OwnedMemory row_memory;
  const pg::MemoryScope scope(row_memory);
  for (const auto& entry : missing) {
    pg::check_interrupts();
    differences[pg::call([&] { return row_text(entry.first, slot); })] -= entry.second;
    row_memory.reset();
  }
  for (const auto& entry : differences) {
    if (entry.second == 0) continue;
    pg::call([&] {
      std::array values = {Int64GetDatum(entry.second), CStringGetTextDatum(entry.first.c_str())};
      std::array nulls = {false, false};
      tuplestore_putvalues(result.setResult, result.setDesc, values.data(), nulls.data());
    });
    row_memory.reset();
  }
}

}  // namespace
}  // namespace live_views::read

LIVE_VIEWS_SQL_FUNCTION(live_views_verify) {
  using namespace live_views;
  const Oid oid = PG_GETARG_OID(0);
  read::require_readable_view(oid);
  ReturnSetInfo& result = pg::return_rows(fcinfo);
  read::wait_until_stored(oid, 0);
  catalog::lock_all_tables(oid);
  Relation view = relation_open(oid, NoLock);

  PushCopiedSnapshot(GetLatestSnapshot());
  Snapshot snapshot = GetActiveSnapshot();
  const TimestampTz clock = read::move_to_live_step(oid, snapshot);
  snapshot->curcid = FirstCommandId;  // The stored rows know nothing of this transaction's writes.

  const catalog::Caller caller = catalog::become_owner(view);
  catalog::apply_setting("live_views.max_staleness", "-1");
  const TimestampTz own_clock = GetCurrentTransactionStartTimestamp();
  PG_TRY();
  {
    pg::set_transaction_clock(clock);
    pg::entry([&] { read::put_differences(result, view); });
  }
  PG_FINALLY();
  { pg::set_transaction_clock(own_clock); }
  PG_END_TRY();
  catalog::leave_owner(caller);
  PopActiveSnapshot();
  relation_close(view, NoLock);
  return 0;
}
