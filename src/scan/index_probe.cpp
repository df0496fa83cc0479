#include "scan/index_probe.hpp"

#include <set>

#include "pg/maintenance.hpp"

namespace live_views::scan {
namespace {

/// Tables, and the columns in whose order a search was given up.
std::set<std::pair<Oid, AttrNumber>> given_up_orders;

}  // namespace

std::optional<AttrNumber> TableRows::table_column(std::size_t position) const {
  const std::size_t column = columns.at(position);
  if (column >= source->columns().size() || source->columns()[column] < 0) return std::nullopt;
  return source->columns()[column];
}

std::shared_ptr<IndexProbe> IndexProbe::make(const TableRows& rows, const IndexNeed& need) {
  auto probe = std::make_shared<IndexProbe>(rows, need);
  rows.source->probes.push_back(probe);
  return probe;
}

IndexProbe::IndexProbe(const TableRows& rows, IndexNeed need)
    : source_(rows.source),
      need_(std::move(need)),
      columns_(rows.columns),
      can_fail_(rows.can_fail) {
  if (!rows.instructions.empty()) program_.emplace(source_->columns().size(), rows.instructions);
}

bool IndexProbe::open() {
  scan_memory_.reset();
  const pg::MemoryScope scope(scan_memory_);
  owner_ = CurrentResourceOwner;
  return pg::call([&] {
    Relation index = need_.open_index();
    if (index == nullptr) return false;
    prepare_keys(index);
    Relation heap = table_open(need_.table, NoLock);
    const auto keys = static_cast<int>(equal_keys_.size()) + (need_.ordered ? 1 : 0);
    scan_ = pg::begin_index_scan(heap, index, keys);
    slot_ = table_slot_create(heap, nullptr);
    packer_.emplace(RelationGetDescr(heap), source_->columns(), need_.table, source_->prefixes());
    return true;
  });
}

void IndexProbe::prepare_keys(Relation index) {
  equal_keys_.clear();
  key_parts_.clear();
  const int known = need_.known_columns(index);
  for (int position = 0; position < known; ++position) {
    equal_keys_.push_back(btree_key(index, position, BTEqualStrategyNumber));
    key_parts_.push_back(need_.part_for(index, position).value());
  }
  if (!need_.ordered) return;
  const bool descending =
      get_op_opfamily_strategy(need_.ordered->comparison, index->rd_opfamily[known]) ==
      BTGreaterStrategyNumber;
  const bool index_descends = (index->rd_indoption[known] & INDOPTION_DESC) != 0;
  direction_ = descending == index_descends ? ForwardScanDirection : BackwardScanDirection;
  from_key_ = btree_key(index, known,
                        descending ? BTLessEqualStrategyNumber : BTGreaterEqualStrategyNumber);
  after_key_ = btree_key(index, known, descending ? BTLessStrategyNumber : BTGreaterStrategyNumber);
}

void IndexProbe::close() {
  if (on_close) on_close();
  pg::call([&] {
    Relation heap = scan_->heapRelation;
    Relation index = scan_->indexRelation;
    ExecDropSingleTupleTableSlot(slot_);
    index_endscan(scan_);
    index_close(index, NoLock);
    table_close(heap, NoLock);
  });
}

void IndexProbe::seek(std::span<const engine::Value> key, std::optional<Range> range) {
  keys_.clear();
  for (std::size_t position = 0; position < equal_keys_.size(); ++position) {
    keys_.push_back(with_value(equal_keys_[position], key[key_parts_[position]]));
  }
  is_started_ = false;
  rows_read_ = 0;
  if (!range) return;
  switch (range->kind) {
    case Range::Kind::nulls: return keys_.push_back(null_key(from_key_.sk_attno, SK_SEARCHNULL));
    case Range::Kind::values:
      return keys_.push_back(null_key(from_key_.sk_attno, SK_SEARCHNOTNULL));
    default:
      keys_.push_back(
          with_value(range->kind == Range::Kind::from ? from_key_ : after_key_, range->start));
  }
}

/// The scan outlives the subtransactions in which expressions run, and so must its pins.
std::optional<engine::Row> IndexProbe::fetch() {
  const ResourceOwner caller = std::exchange(CurrentResourceOwner, owner_);
  const MemoryContext memory = MemoryContextSwitchTo(scan_memory_.get());
  if (!std::exchange(is_started_, true)) {
    index_rescan(scan_, keys_.data(), static_cast<int>(keys_.size()), nullptr, 0);
  }
  std::optional<engine::Row> row;
  while (!row && index_getnext_slot(scan_, direction_, slot_)) {
    CHECK_FOR_INTERRUPTS();
    if (ItemPointerGetBlockNumberNoCheck(&slot_->tts_tid) >= source_->loaded_blocks) continue;
    MemoryContextSwitchTo(row_memory_.get());
    row = packer_->pack(slot_, fetched_);
    row_memory_.reset();
  }
  MemoryContextSwitchTo(memory);
  CurrentResourceOwner = caller;
  return row;
}

bool IndexProbe::was_given_up(const IndexNeed& need) {
  return need.ordered && given_up_orders.contains({need.table, need.ordered->column});
}

void IndexProbe::count_row() {
  constexpr std::int64_t kMostNeedlessRows = 20'000;
  constexpr std::int64_t kRowsForWanted = 4;
  engine::poll_interrupts();
  if (!need_.ordered || ++rows_read_ <= kMostNeedlessRows + kRowsForWanted * wanted_) return;
  has_given_up_ = true;
  given_up_orders.emplace(need_.table, need_.ordered->column);
  throw std::runtime_error("a search in an index has read too many rows");
}

std::optional<engine::Row> IndexProbe::next() {
  while (const std::optional<engine::Row> row = pg::call([&] { return fetch(); })) {
    count_row();
    const engine::Verdict verdict = program_ ? program_->test(*row, {}) : engine::Verdict::accepted;
    // A row that can fail was counted as it came through the input.
    if (verdict == engine::Verdict::failed && !can_fail_) {
      throw std::runtime_error("a comparison has failed");
    }
    if (verdict != engine::Verdict::accepted) continue;
    found_.start(columns_.size());
    for (const std::size_t column : columns_) {
      found_.add(program_ ? program_->value(*row, column) : (*row)[column]);
    }
    return found_.finish();
  }
  return std::nullopt;
}

}  // namespace live_views::scan
