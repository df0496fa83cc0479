#include "worker/store/heap_writer.hpp"

#include <array>

#include "eval/datum.hpp"
#include "pg/compat.hpp"
#include "worker/step/watchdog.hpp"

namespace live_views::worker {
namespace {

constexpr std::size_t kRowsInInsert = 512;
constexpr std::size_t kWordsInInsert = 8192;

class HeapWriter {
 public:
  HeapWriter(Relation relation, std::optional<engine::Row>& indexing)
      : relation_(relation),
        indexing_(indexing),
        state_(CreateExecutorState()),
        target_(makeNode(ResultRelInfo)) {
    InitResultRelInfo(target_, relation, 0, nullptr, 0);
    ExecOpenIndices(target_, false);
  }

  void close() {
    ExecCloseIndices(target_);
    ExecResetTupleTable(state_->es_tupleTable, false);
    FreeExecutorState(state_);
  }

  void remove(Write& write) {
    visit_page(write.old_tid);
    simple_table_tuple_delete(relation_, &write.old_tid, GetActiveSnapshot());
  }

  void update(Write& write) {
    visit_page(write.old_tid);
    TupleTableSlot* row = fill_slot(0, write.row);
    const MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(state_));
    index(write, row, pg::update_row(relation_, &write.old_tid, row));
    MemoryContextSwitchTo(caller);
    ResetPerTupleExprContext(state_);
  }

  /// Returns how many it has inserted.
  std::size_t insert_some(std::span<Write> writes) {
    pause_for_interrupts();
    std::size_t count = 0;
    for (std::size_t words = 0;
         count < std::min(writes.size(), kRowsInInsert) && words < kWordsInInsert; ++count) {
      fill_slot(count, writes[count].row);
      words += writes[count].row.words().size();
    }
    const MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(state_));
    table_multi_insert(relation_, slots_.data(), static_cast<int>(count), GetCurrentCommandId(true),
                       0, nullptr);
    for (std::size_t row = 0; row < count; ++row) {
      index(writes[row], slots_[row], pg::IndexUpdate::all);
    }
    MemoryContextSwitchTo(caller);
    ResetPerTupleExprContext(state_);
    return count;
  }

 private:
  static void pause_for_interrupts() {
    CHECK_FOR_INTERRUPTS();
    note_progress();
  }

  /// Pages are pruned by those who read them. Without this a view that no one reads would grow.
  void visit_page(const ItemPointerData& tid) {
    const BlockNumber block = ItemPointerGetBlockNumberNoCheck(&tid);
    if (std::exchange(block_, block) == block) return;
    pause_for_interrupts();
    const Buffer buffer = ReadBuffer(relation_, block);
    heap_page_prune_opt(relation_, buffer);
    ReleaseBuffer(buffer);
  }

  TupleTableSlot* fill_slot(std::size_t number, engine::Row row) {
    if (number == slot_count_) {
      slots_[slot_count_++] =
          ExecInitExtraTupleSlot(state_, RelationGetDescr(relation_), &TTSOpsHeapTuple);
    }
    TupleTableSlot* slot = ExecClearTuple(slots_[number]);
    eval::unpack(row, slot->tts_values, slot->tts_isnull);
    return ExecStoreVirtualTuple(slot);
  }

  void index(Write& write, TupleTableSlot* row, pg::IndexUpdate which) const {
    write.new_tid = row->tts_tid;
    if (which != pg::IndexUpdate::none && target_->ri_NumIndices > 0) {
      indexing_ = write.row;
      pg::insert_index_entries(target_, row, state_, which, ItemPointerIsValid(&write.old_tid));
      indexing_.reset();
    }
  }

  Relation relation_;
  std::optional<engine::Row>& indexing_;
  EState* state_;
  ResultRelInfo* target_;
  std::array<TupleTableSlot*, kRowsInInsert> slots_{};
  std::size_t slot_count_ = 0;
  BlockNumber block_ = InvalidBlockNumber;
};

}  // namespace

void write_heap(Relation relation, Writes& writes) {
  HeapWriter writer(relation, writes.indexing);
  for (Write& write : writes.deletes) writer.remove(write);
  // They are in the order of the heap, which need not be that of their rows in memory.
  constexpr std::size_t kAhead = 4;
  for (std::size_t next = 0; next < writes.updates.size(); ++next) {
    if (next + kAhead < writes.updates.size()) {
      __builtin_prefetch(writes.updates[next + kAhead].row.words().data());
    }
    writer.update(writes.updates[next]);
  }
  for (std::span<Write> rest = writes.inserts; !rest.empty();) {
    rest = rest.subspan(writer.insert_some(rest));
  }
  writer.close();
}

}  // namespace live_views::worker
