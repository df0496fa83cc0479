#include "worker/store/view_index.hpp"

#include <array>

#include "eval/relation_rows.hpp"
#include "pg/list.hpp"
#include "pg/maintenance.hpp"
#include "scan/index_need.hpp"
#include "worker/step/locks.hpp"
#include "worker/step/watchdog.hpp"

namespace live_views::worker {
namespace {

constexpr double kMostRowsForKey = 4;
/// Statistics miss a key that very many rows share. Past this, memory is the lesser cost.
constexpr int64 kMostWaste = 10'000;

/// How many of the index's leading columns are not expressions.
int plain_columns(Relation index) {
  const FormData_pg_index& form = *index->rd_index;
  int count = 0;
  while (count < form.indnkeyatts && form.indkey.values[count] > 0) ++count;
  return count;
}

const List* indexes_of(Oid view) {
  return pg::call([&] {
    Relation heap = table_open(view, NoLock);
    const List* indexes = RelationGetIndexList(heap);
    table_close(heap, NoLock);
    return indexes;
  });
}

Relation open_at_once(Oid index) {
  lock_at_once(index, AccessShareLock);
  return pg::call([&] { return index_open(index, NoLock); });
}

}  // namespace

double ViewIndex::rows_for_key(Relation index, double rows) const {
  const int columns = plain_columns(index);
  if (index->rd_index->indisunique && columns == index->rd_index->indnkeyatts) return 0;
  for (int position = 0; position < columns; ++position) {
    rows /= scan::estimated_values(view_, index->rd_index->indkey.values[position], 1);
  }
  return rows;
}

std::string ViewIndex::advice(double rows) const {
  const int columns = pg::call([&] {
    Relation heap = table_open(view_, NoLock);
    const int count = RelationGetNumberOfAttributes(heap);
    table_close(heap, NoLock);
    return count;
  });
  for (AttrNumber column = 1; unselective_.empty() && column <= columns; ++column) {
    if (rows <= kMostRowsForKey * scan::estimated_values(view_, column, 1)) {
      return "freed by " + scan::IndexNeed{view_, {{column}}}.command();
    }
  }
  return "freed by a unique index on the view";
}

void ViewIndex::choose(double rows) {
  // A locator takes about half of what a row of no columns does in an operator.
  if (!is_chosen() && scan::growth_until_large(rows / 2, 0) > 1) return note_.clear();
  Oid best = InvalidOid;
  double fewest = kMostRowsForKey;
  for (const Oid oid : pg::Each<Oid>(indexes_of(view_))) {
    Relation index = open_at_once(oid);
    if (!unselective_.contains(oid) && plain_columns(index) > 0 &&
        pg::call([&] { return scan::is_usable_btree(index); })) {
      const double found = oid == index_ ? 0 : rows_for_key(index, rows);
      if (found <= fewest) best = oid;
      fewest = std::min(fewest, found);
    }
    pg::call([&] { index_close(index, NoLock); });
  }
  note_ = OidIsValid(best) ? std::string("by index ") + pg::call([&] { return get_rel_name(best); })
                           : advice(rows);
  index_ = best;
}

bool ViewIndex::search(Relation heap, Relation index, std::span<Write> rows,
                       const std::function<engine::Row(TupleTableSlot*)>& pack) {
  const int count = plain_columns(index);
  std::array<ScanKeyData, INDEX_MAX_KEYS> equal;
  std::array<ScanKeyData, INDEX_MAX_KEYS> keys;
  for (int key = 0; key < count; ++key) {
    equal[key] = scan::btree_key(index, key, BTEqualStrategyNumber);
  }
  IndexScanDesc scan = pg::begin_index_scan(heap, index, count);
  TupleTableSlot* slot = table_slot_create(heap, nullptr);
  for (std::size_t next = 0; next < rows.size() && waste_ <= kMostWaste;) {
    CHECK_FOR_INTERRUPTS();
    note_progress();
    const engine::Row wanted = rows[next].row;
    if (next == 0 || wanted != rows[next - 1].row) {
      for (int key = 0; key < count; ++key) {
        keys[key] = scan::with_value(equal[key], wanted[index->rd_index->indkey.values[key] - 1]);
      }
      index_rescan(scan, keys.data(), count, nullptr, 0);
      waste_ = std::max<int64>(waste_ - 2 * static_cast<int64>(kMostRowsForKey), 0);
    }
    do {
      if (!index_getnext_slot(scan, ForwardScanDirection, slot)) {
        elog(ERROR, "a row that leaves a live view is not in it");
      }
    } while (pack(slot) != wanted && ++waste_ <= kMostWaste);
    rows[next++].old_tid = slot->tts_tid;
  }
  ExecDropSingleTupleTableSlot(slot);
  index_endscan(scan);
  return waste_ <= kMostWaste;
}

bool ViewIndex::find(std::span<Write> rows) {
  if (rows.empty()) return true;
  Relation index = list_member_oid(indexes_of(view_), index_) ? open_at_once(index_) : nullptr;
  bool found = false;
  if (index != nullptr) {
    Relation heap = pg::call([&] { return table_open(view_, NoLock); });
    const eval::TuplePacker packer(RelationGetDescr(heap));
    const pg::OwnedMemory row_memory;
    engine::RowBuilder builder;
    const std::function pack = [&](TupleTableSlot* slot) {
      const MemoryContext caller = MemoryContextSwitchTo(row_memory.get());
      const engine::Row row = packer.pack(slot, builder);
      MemoryContextSwitchTo(caller);
      row_memory.reset();
      return row;
    };
    pg::call([&] {
      found = scan::is_usable_btree(index) && search(heap, index, rows, pack);
      index_close(index, NoLock);
      table_close(heap, NoLock);
    });
  }
  if (found) return true;
  if (std::exchange(waste_, 0) > kMostWaste) unselective_.insert(index_);
  index_ = InvalidOid;
  note_.clear();
  for (Write& row : rows) row.old_tid = {};
  return false;
}

}  // namespace live_views::worker
