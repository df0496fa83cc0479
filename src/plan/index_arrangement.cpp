#include "plan/index_arrangement.hpp"

#include "pg/list.hpp"
#include "pg/maintenance.hpp"
#include "shared/options.hpp"

namespace live_views::plan {
namespace {

bool is_usable(::Relation index) {
  const FormData_pg_index& form = *index->rd_index;
  const TransactionId created = HeapTupleHeaderGetXmin(index->rd_indextuple->t_data);
  return index->rd_rel->relam == BTREE_AM_OID && form.indisvalid &&
         RelationGetIndexPredicate(index) == NIL &&
         (!form.indcheckxmin || TransactionIdPrecedes(created, TransactionXmin));
}

/// How many of the index's leading columns are among `columns`.
int known_prefix(::Relation index, const std::vector<AttrNumber>& columns) {
  const FormData_pg_index& form = *index->rd_index;
  int length = 0;
  while (length < form.indnkeyatts && std::ranges::count(columns, form.indkey.values[length]) > 0) {
    ++length;
  }
  return length;
}

bool finds_one_row(::Relation index, const std::vector<AttrNumber>& columns) {
  return index->rd_index->indisunique &&
         known_prefix(index, columns) == index->rd_index->indnkeyatts;
}

}  // namespace

::Relation IndexNeed::open_index() const {
  ::Relation heap = table_open(table, NoLock);
  const List* indexes = RelationGetIndexList(heap);
  table_close(heap, NoLock);
  for (const Oid oid : pg::Each<Oid>(indexes)) {
    ::Relation index = index_open(oid, AccessShareLock);
    if (is_usable(index) &&
        (known_prefix(index, columns) >= std::ssize(columns) || finds_one_row(index, columns))) {
      return index;
    }
    index_close(index, AccessShareLock);
  }
  return nullptr;
}

bool IndexNeed::is_met() const {
  return pg::call([&] {
    ::Relation index = open_index();
    if (index != nullptr) index_close(index, NoLock);
    return index != nullptr;
  });
}

std::string IndexNeed::command() const {
  return pg::call([&] {
    const char* list = "";
    for (const AttrNumber column : columns) {
      list = psprintf("%s%s%s", list, *list == '\0' ? "" : ", ",
                      quote_identifier(get_attname(table, column, false)));
    }
    const char* schema = get_namespace_name(get_rel_namespace(table));
    return psprintf("CREATE INDEX ON %s (%s)",
                    quote_qualified_identifier(schema, get_rel_name(table)), list);
  });
}

bool is_too_large_to_copy(double rows, std::size_t columns) {
  constexpr double kBytesForRow = 48;
  constexpr double kShareOfLimit = 1.0 / 16;
  return rows * (kBytesForRow + static_cast<double>(columns * sizeof(engine::Word))) >
         kShareOfLimit * 1024 * shared::options.memory_limit_kb;
}

IndexArrangement::IndexArrangement(engine::OperatorPtr input, const engine::IndexSpec& spec,
                                   std::shared_ptr<TableSource> source, IndexNeed need,
                                   const std::vector<eval::Instruction>& instructions,
                                   engine::Columns columns)
    : Arrangement(std::move(input), spec),
      source_(std::move(source)),
      need_(std::move(need)),
      columns_(std::move(columns)) {
  if (!instructions.empty()) program_.emplace(source_->columns().size(), instructions);
  source_->is_probed = true;
  is_unique_ = pg::call([&] {
    ::Relation index = need_.open_index();
    const bool unique = index != nullptr && finds_one_row(index, need_.columns);
    if (index != nullptr) index_close(index, NoLock);
    return unique;
  });
}

bool IndexArrangement::open() {
  scan_memory_.reset();
  const pg::MemoryScope scope(scan_memory_);
  owner_ = CurrentResourceOwner;
  keys_.clear();
  key_parts_.clear();
  return pg::call([&] {
    ::Relation index = need_.open_index();
    if (index == nullptr) return false;
    for (int part = 0; part < known_prefix(index, need_.columns); ++part) {
      const Oid type = index->rd_opcintype[part];
      const Oid equal =
          get_opfamily_member(index->rd_opfamily[part], type, type, BTEqualStrategyNumber);
      ScanKeyEntryInitialize(&keys_.emplace_back(), 0, static_cast<AttrNumber>(part + 1),
                             BTEqualStrategyNumber, InvalidOid, index->rd_indcollation[part],
                             get_opcode(equal), 0);
      key_parts_.push_back(std::ranges::find(need_.columns, index->rd_index->indkey.values[part]) -
                           need_.columns.begin());
    }
    ::Relation heap = table_open(need_.table, NoLock);
    scan_ = pg::begin_index_scan(heap, index, static_cast<int>(keys_.size()));
    slot_ = table_slot_create(heap, nullptr);
    packer_.emplace(RelationGetDescr(heap), source_->columns(), need_.table);
    return true;
  });
}

void IndexArrangement::close() {
  pg::call([&] {
    ::Relation heap = scan_->heapRelation;
    ::Relation index = scan_->indexRelation;
    ExecDropSingleTupleTableSlot(slot_);
    index_endscan(scan_);
    index_close(index, NoLock);
    table_close(heap, NoLock);
  });
  fetched_.clear();
  found_.clear();
}

/// The scan outlives the subtransactions in which expressions run, and so must its pins.
void IndexArrangement::fetch() {
  const ResourceOwner caller = std::exchange(CurrentResourceOwner, owner_);
  const MemoryContext memory = MemoryContextSwitchTo(scan_memory_.get());
  index_rescan(scan_, keys_.data(), static_cast<int>(keys_.size()), nullptr, 0);
  while (index_getnext_slot(scan_, ForwardScanDirection, slot_)) {
    if (ItemPointerGetBlockNumberNoCheck(&slot_->tts_tid) >= source_->loaded_blocks) continue;
    MemoryContextSwitchTo(row_memory_.get());
    fetched_.append(packer_->pack(slot_, builder_), 1);
    MemoryContextSwitchTo(scan_memory_.get());
    row_memory_.reset();
  }
  MemoryContextSwitchTo(memory);
  CurrentResourceOwner = caller;
}

void IndexArrangement::find(engine::Row row, const engine::Probe& probe, engine::Matches& matches) {
  const auto is_null = [&](std::size_t column) { return row[column].is_null(); };
  if (is_empty() || std::ranges::any_of(probe.key, is_null)) return;
  for (std::size_t part = 0; part < keys_.size(); ++part) {
    keys_[part].sk_argument = eval::to_datum(row[probe.key[key_parts_[part]]]);
  }
  fetched_.clear();
  found_.clear();
  pg::call([&] { fetch(); });
  for (const engine::Change change : fetched_) {
    // A row that fails was counted as it came through the input.
    if (program_ && program_->test(change.row, {}) != engine::Verdict::accepted) continue;
    builder_.start(columns_.size());
    for (const std::size_t column : columns_) {
      builder_.add(program_ ? program_->value(change.row, column) : change.row[column]);
    }
    const engine::Row candidate = builder_.finish();
    // The index may know fewer columns, a narrower integer, or a looser equality.
    if (std::ranges::equal(spec().key, probe.key, [&](engine::KeyColumn own, std::size_t other) {
          return candidate[own.column] == row[other];
        })) {
      found_.append(candidate, 1);
    }
  }
  found_.consolidate();
  for (const engine::Change change : found_) matches.push_back(change);
}

engine::Weight IndexArrangement::weight_of(engine::Row row) {
  // The row may be one that the last lookup found.
  const engine::OwnedRow kept(row);
  engine::Matches matches;
  find(kept, engine::Probe::from(spec()), matches);
  const auto found = std::ranges::find(matches, kept.row(), &engine::Change::row);
  return found == matches.end() ? 0 : found->weight;
}

void IndexArrangement::step(engine::Delta& output) {
  output.append(input(0).output());
  engine::consolidate_if_mixed(output);
}

}  // namespace live_views::plan
