// live_views.verify

#include <string_view>
#include <vector>

#include "catalog/saved_settings.hpp"
#include "eval/heap_reader.hpp"
#include "eval/row_tally.hpp"
#include "pg/compat.hpp"
#include "pg/sql_function.hpp"
#include "read/view_wait.hpp"

namespace live_views::functions {
namespace {

/// May raise.
const char* row_text(engine::Row row, TupleTableSlot* slot) {
  eval::unpack(row, ExecClearTuple(slot)->tts_values, slot->tts_isnull);
  return OidOutputFunctionCall(F_RECORD_OUT,
                               ExecFetchSlotHeapTupleDatum(ExecStoreVirtualTuple(slot)));
}

/// Stored rows count as positive, and the query's as negative.
void tally_rows(Relation view, eval::RowTally& rows) {
  const catalog::Inputs inputs = pg::call([&] { return catalog::analyze_view(view); });
  eval::query_rows(inputs, CURSOR_OPT_PARALLEL_OK, [&](engine::Row row) { rows.add(row, -1); });
  eval::HeapReader reader(RelationGetRelid(view), nullptr);
  reader.scan(0, reader.blocks(), [&](engine::Row row, ItemPointerData) { rows.add(row, 1); });
  reader.close();
}

/// Rows can differ in bytes that mean nothing, such as those in the header of a composite value.
void tally_texts(Relation view, eval::RowTally& texts) {
  eval::RowTally rows;
  tally_rows(view, rows);
  TupleTableSlot* slot = pg::call([&] {
    return MakeSingleTupleTableSlot(CreateTupleDescCopy(RelationGetDescr(view)), &TTSOpsVirtual);
  });
  engine::RowBuilder builder;
  const pg::OwnedMemory row_memory;
  const pg::MemoryScope scope(row_memory);
  rows.for_each_batch([&](const engine::Delta& batch) {
    for (const auto [row, weight] : batch) {
      CHECK_FOR_INTERRUPTS();
      const char* text = row_text(row, slot);
      builder.start(1);
      builder.add(engine::Value::of_bytes(text, strlen(text)));
      texts.add(builder.finish(), weight);
      row_memory.reset();
    }
  });
  rows.clear();
}

void put_differences(ReturnSetInfo& result, Relation view) {
  eval::RowTally texts;
  tally_texts(view, texts);
  std::vector<std::pair<std::string_view, engine::Weight>> lines;
  texts.for_each_batch([&](const engine::Delta& batch) {
    lines.clear();
    for (const auto [row, weight] : batch)
      lines.push_back({{row[0].data(), row[0].size()}, weight});
    // Among a few differences, the two versions of a row are then side by side.
    std::ranges::sort(lines);
    for (const auto& [line, weight] : lines) {
      CHECK_FOR_INTERRUPTS();
      text* data = cstring_to_text_with_len(line.data(), line.size());
      std::array values = {Int64GetDatum(weight), PointerGetDatum(data)};
      std::array nulls = {false, false};
      tuplestore_putvalues(result.setResult, result.setDesc, values.data(), nulls.data());
      pfree(data);
    }
  });
  texts.clear();
}

}  // namespace
}  // namespace live_views::functions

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
    pg::entry([&] { functions::put_differences(result, view); });
  }
  PG_FINALLY();
  { pg::set_transaction_clock(own_clock); }
  PG_END_TRY();
  catalog::leave_owner(caller);
  PopActiveSnapshot();
  relation_close(view, NoLock);
  return 0;
}
