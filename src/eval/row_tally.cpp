#include "eval/row_tally.hpp"

#include "pg/memory.hpp"

extern "C" {
#include "utils/tuplesort.h"
}

namespace live_views::eval {
namespace {

/// Small enough to be summed within the processor's cache.
constexpr std::size_t kSortedBatchBytes = 32 << 10;

/// Leaves room for the table that sums the rows. Nothing interrupts that, so it must not be long.
std::size_t most_unsorted_bytes() {
  return std::min<std::size_t>(std::size_t{1024} * work_mem / 2, 64 << 20);
}

}  // namespace

/// Orders weighted rows by a hash, which brings together those that belong in one batch. Its
/// methods may raise.
class RowTally::Sort {
 public:
  struct Entry {
    engine::Word hash;
    engine::Change change;
  };

  void begin() {
    const MemoryContext caller = MemoryContextSwitchTo(memory_.get());
    const TupleDesc columns = CreateTemplateTupleDesc(2);
    TupleDescInitEntry(columns, 1, "hash", INT8OID, -1, 0);
    TupleDescInitEntry(columns, 2, "change", BYTEAOID, -1, 0);
    input_ = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual);
    output_ = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
    AttrNumber column = 1;
    Oid less = Int8LessOperator;
    Oid collation = InvalidOid;
    bool nulls_first = false;
    state_ = tuplesort_begin_heap(columns, 1, &column, &less, &collation, &nulls_first, work_mem,
                                  nullptr, TUPLESORT_RANDOMACCESS);
    MemoryContextSwitchTo(caller);
  }

  void put(const Entry& entry) {
    const std::span row = entry.change.row.words();
    engine::Word* words = buffer_.reserve(2 + row.size(), 0);
    words[1] = entry.change.weight;
    std::ranges::copy(row, &words[2]);
    char* bytes = reinterpret_cast<char*>(&words[1]) - VARHDRSZ;
    SET_VARSIZE(bytes, VARHDRSZ + sizeof(engine::Weight) + row.size_bytes());

    ExecClearTuple(input_);
    input_->tts_values[0] = UInt64GetDatum(entry.hash);
    input_->tts_values[1] = PointerGetDatum(bytes);
    std::fill_n(input_->tts_isnull, 2, false);
    tuplesort_puttupleslot(state_, ExecStoreVirtualTuple(input_));
  }

  void rewind() {
    std::exchange(is_sorted_, true) ? tuplesort_rescan(state_) : tuplesort_performsort(state_);
  }

  /// Its row is valid until the next call.
  std::optional<Entry> next() {
    if (!tuplesort_gettupleslot(state_, true, false, output_, nullptr)) return std::nullopt;
    slot_getallattrs(output_);
    const char* bytes = DatumGetPointer(output_->tts_values[1]);
    const std::size_t size = VARSIZE_ANY_EXHDR(bytes);
    engine::Word* words = buffer_.reserve(engine::words_for(size), 0);
    std::memcpy(words, VARDATA_ANY(bytes), size);
    return Entry{DatumGetUInt64(output_->tts_values[0]),
                 {engine::Row(&words[1]), engine::Weight(words[0])}};
  }

  void end() { tuplesort_end(state_); }

 private:
  pg::OwnedMemory memory_;
  Tuplesortstate* state_ = nullptr;
  TupleTableSlot* input_ = nullptr;
  TupleTableSlot* output_ = nullptr;
  /// A row's words must be aligned, as the bytes of a tuple's column are not.
  engine::WordBuffer<std::allocator<engine::Word>> buffer_;
  bool is_sorted_ = false;
};

RowTally::RowTally(std::optional<engine::Columns> key) : key_(std::move(key)) {}

RowTally::~RowTally() = default;

void RowTally::add(engine::Row row, engine::Weight weight) {
  if (sort_ != nullptr) return add_to_sort(row, weight);
  rows_.append(row, weight);
  if (rows_.bytes() < most_unsorted_bytes()) return;
  sort_ = std::make_unique<Sort>();
  pg::call([&] { sort_->begin(); });
  for (const engine::Change change : rows_) add_to_sort(change.row, change.weight);
  rows_.clear();
}

void RowTally::add_to_sort(engine::Row row, engine::Weight weight) {
  const engine::Word hash = (key_ ? key_builder_.project(row, *key_) : row).hash();
  pg::call([&] { sort_->put({hash, {row, weight}}); });
}

void RowTally::for_each_batch(const Visit& visit) {
  pg::call([&] {
    if (sort_ != nullptr) return visit_sorted(visit);
    if (!std::exchange(is_summed_, true)) rows_.consolidate();
    visit(rows_);
  });
}

void RowTally::visit_sorted(const Visit& visit) {
  const auto end_batch = [&] {
    rows_.consolidate();
    visit(rows_);
    rows_.clear();
  };
  sort_->rewind();
  engine::Word last_hash = 0;
  std::size_t too_many = 2 * kSortedBatchBytes;
  while (const std::optional<Sort::Entry> entry = sort_->next()) {
    CHECK_FOR_INTERRUPTS();
    if (entry->hash != last_hash && rows_.bytes() >= kSortedBatchBytes) {
      end_batch();
    } else if (rows_.bytes() >= too_many) {
      // A run of one hash cannot be cut, and may be a million copies of a row.
      rows_.consolidate();
      too_many = 2 * std::max(kSortedBatchBytes, rows_.bytes());
    }
    rows_.append(entry->change.row, entry->change.weight);
    last_hash = entry->hash;
  }
  end_batch();
}

void RowTally::clear() {
  if (sort_ != nullptr) pg::call([&] { sort_->end(); });
  sort_.reset();
  rows_.clear();
  is_summed_ = false;
}

}  // namespace live_views::eval
