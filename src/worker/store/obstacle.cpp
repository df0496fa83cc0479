#include "worker/store/obstacle.hpp"

#include <array>

#include "eval/datum.hpp"
#include "pg/list.hpp"
#include "pg/maintenance.hpp"
#include "scan/index_need.hpp"

extern "C" {
#include "catalog/index.h"
}

namespace live_views::worker {
namespace {

/// What an index would hold for a row. Has no destructor, and its methods may raise.
class IndexKey {
 public:
  IndexKey(Relation view, IndexInfo* index)
      : index_(index),
        state_(CreateExecutorState()),
        predicate_(ExecPrepareQual(index->ii_Predicate, state_)),
        slot_(ExecInitExtraTupleSlot(state_, RelationGetDescr(view), &TTSOpsVirtual)) {
    GetPerTupleExprContext(state_)->ecxt_scantuple = slot_;
  }

  void close() {
    ExecResetTupleTable(state_->es_tupleTable, false);
    FreeExecutorState(state_);
  }

  /// Returns false if the row is not in the index, or conflicts with no other there.
  bool form(engine::Row row) {
    ResetPerTupleExprContext(state_);
    ExecClearTuple(slot_);
    eval::unpack(row, slot_->tts_values, slot_->tts_isnull);
    ExecStoreVirtualTuple(slot_);
    if (!ExecQual(predicate_, GetPerTupleExprContext(state_))) return false;
    FormIndexDatum(index_, slot_, state_, values_.data(), nulls_.data());
    return index_->ii_NullsNotDistinct ||
           std::ranges::count(std::span(nulls_).first(index_->ii_NumIndexKeyAttrs), true) == 0;
  }

  ScanKeyData scan_key(Relation index, int position) const {
    if (nulls_[position]) return scan::null_key(static_cast<int16>(position + 1), SK_SEARCHNULL);
    ScanKeyData key = scan::btree_key(index, position, BTEqualStrategyNumber);
    key.sk_argument = values_[position];
    return key;
  }

  bool matches(std::span<ScanKeyData> keys) const {
    const MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(state_));
    const bool equal = std::ranges::all_of(keys, [&](ScanKeyData& key) {
      const int position = key.sk_attno - 1;
      const bool wants_null = (key.sk_flags & SK_ISNULL) != 0;
      if (wants_null || nulls_[position]) return wants_null == nulls_[position];
      return DatumGetBool(
          FunctionCall2Coll(&key.sk_func, key.sk_collation, values_[position], key.sk_argument));
    });
    MemoryContextSwitchTo(caller);
    return equal;
  }

 private:
  IndexInfo* index_;
  EState* state_;
  ExprState* predicate_;
  TupleTableSlot* slot_;
  std::array<Datum, INDEX_MAX_KEYS> values_{};
  std::array<bool, INDEX_MAX_KEYS> nulls_{};
};

int64 count_stored(Relation view, Relation index, std::span<ScanKeyData> keys) {
  const auto count = static_cast<int>(keys.size());
  IndexScanDesc scan = pg::begin_index_scan(view, index, count);
  TupleTableSlot* slot = table_slot_create(view, nullptr);
  index_rescan(scan, keys.data(), count, nullptr, 0);
  int64 rows = 0;
  while (index_getnext_slot(scan, ForwardScanDirection, slot)) ++rows;
  ExecDropSingleTupleTableSlot(slot);
  index_endscan(scan);
  return rows;
}

/// How many rows the view would have with this row's key, once the changes are written.
int64 count_with_key_of(engine::Row row, Relation view, Relation index,
                        const engine::Delta& changes) {
  IndexKey wanted(view, BuildIndexInfo(index));
  IndexKey other(view, BuildIndexInfo(index));
  int64 rows = 0;
  if (wanted.form(row)) {
    std::array<ScanKeyData, INDEX_MAX_KEYS> all_keys;
    const std::span keys(all_keys.data(), index->rd_index->indnkeyatts);
    for (int position = 0; position < std::ssize(keys); ++position) {
      keys[position] = wanted.scan_key(index, position);
    }
    rows = count_stored(view, index, keys);
    for (const engine::Change change : changes) {
      CHECK_FOR_INTERRUPTS();
      if (other.form(change.row) && other.matches(keys)) rows += change.weight;
    }
  }
  other.close();
  wanted.close();
  return rows;
}

}  // namespace

Obstacle::Obstacle(pg::Error error, engine::Row row)
    : error_(std::move(error)),
      words_(row.words().begin(), row.words().end()),
      expires_at_(GetCurrentTimestamp() + seconds(60)) {}

bool Obstacle::stands(Relation view, const engine::Delta& changes) const {
  if (!is_duplicate()) {
    bool arrives = false;
    for (const auto [each, weight] : changes) arrives = arrives || (weight > 0 && each == row());
    return arrives && GetCurrentTimestamp() < expires_at_;
  }
  bool has_duplicate = false;
  for (const Oid oid : pg::Each<Oid>(RelationGetIndexList(view))) {
    Relation index = index_open(oid, AccessShareLock);
    has_duplicate = has_duplicate || (index->rd_index->indisunique && index->rd_index->indisready &&
                                      count_with_key_of(row(), view, index, changes) > 1);
    index_close(index, AccessShareLock);
  }
  return has_duplicate;
}

}  // namespace live_views::worker
