#include "eval/heap_reader.hpp"

namespace live_views::eval {

HeapReader::HeapReader(Oid relation, const std::vector<AttrNumber>* columns,
                       const Prefixes& prefixes)
    : relation_(pg::call([&] { return table_open(relation, NoLock); })),
      slot_(pg::call(
          [&] { return MakeSingleTupleTableSlot(RelationGetDescr(relation_), &TTSOpsHeapTuple); })),
      packer_(columns == nullptr
                  ? TuplePacker(RelationGetDescr(relation_))
                  : TuplePacker(RelationGetDescr(relation_), *columns, relation, prefixes)) {}

void HeapReader::release_pages() {
  for (Position& cursor : cursors_) {
    const Buffer buffer = std::exchange(cursor.buffer, InvalidBuffer);
    if (BufferIsValid(buffer)) pg::call([&] { ReleaseBuffer(buffer); });
    cursor.block = InvalidBlockNumber;
  }
}

void HeapReader::close() {
  release_pages();
  pg::call([&] {
    ExecDropSingleTupleTableSlot(slot_);
    table_close(relation_, NoLock);
  });
}

BlockNumber HeapReader::blocks() const {
  return pg::call([&] { return RelationGetNumberOfBlocks(relation_); });
}

engine::Row HeapReader::pack(HeapTuple tuple, engine::RowBuilder& builder) {
  row_memory_.reset();
  const MemoryContext caller = MemoryContextSwitchTo(row_memory_.get());
  const engine::Row row = packer_.pack(tuple, slot_, builder);
  MemoryContextSwitchTo(caller);
  return row;
}

void HeapReader::scan(BlockNumber first, BlockNumber count,
                      const std::function<void(engine::Row, ItemPointerData)>& visit) {
  pg::call([&] {
    TableScanDesc scan =
        table_beginscan_strat(relation_, GetActiveSnapshot(), 0, nullptr, true, false);
    const BlockNumber end = reinterpret_cast<HeapScanDesc>(scan)->rs_nblocks;
    if (first < end) {
      heap_setscanlimits(scan, first, std::min(count, end - first));
      while (HeapTuple tuple = heap_getnext(scan, ForwardScanDirection)) {
        visit(pack(tuple, cursors_[0].builder), tuple->t_self);
      }
    }
    table_endscan(scan);
  });
}

engine::Row HeapReader::fetch(Cursor cursor, BlockNumber block, OffsetNumber offset) {
  Position& position = cursors_[static_cast<std::size_t>(cursor)];
  return pg::call([&] {
    if (position.block != block) {
      position.buffer = ReleaseAndReadBuffer(position.buffer, relation_, block);
      position.block = block;
      // As in a scan: the lock makes what others have written visible, and the pin keeps it in
      // place.
      LockBuffer(position.buffer, BUFFER_LOCK_SHARE);
      LockBuffer(position.buffer, BUFFER_LOCK_UNLOCK);
    }
    Page page = BufferGetPage(position.buffer);
    if (offset > PageGetMaxOffsetNumber(page) || !ItemIdIsNormal(PageGetItemId(page, offset))) {
      elog(ERROR, "row (%u,%u) of \"%s\" was removed before live views had read it", block, offset,
           RelationGetRelationName(relation_));
    }
    HeapTupleData tuple{};
    tuple.t_data =
        reinterpret_cast<HeapTupleHeader>(PageGetItem(page, PageGetItemId(page, offset)));
    tuple.t_len = ItemIdGetLength(PageGetItemId(page, offset));
    // The rows that follow lie below, and are likely to be wanted next.
    constexpr std::size_t kTuplesAhead = 6;
    __builtin_prefetch(reinterpret_cast<char*>(tuple.t_data) -
                       kTuplesAhead * MAXALIGN(tuple.t_len));
    return pack(&tuple, position.builder);
  });
}

}  // namespace live_views::eval
