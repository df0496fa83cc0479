#include "scan/index_need.hpp"

#include "eval/datum.hpp"
#include "pg/guard.hpp"
#include "pg/list.hpp"
#include "pg/maintenance.hpp"
#include "shared/options.hpp"

extern "C" {
#include "catalog/pg_statistic.h"
#include "optimizer/plancat.h"
#include "utils/ruleutils.h"
}

namespace live_views::scan {
namespace {

/// Whether column `position` of the index compares as `part` does. May raise.
bool serves(Relation index, int position, const IndexNeed::Part& part) {
  if (index->rd_index->indkey.values[position] != part.column) return false;
  if (!OidIsValid(part.comparison)) return true;
  Oid left = InvalidOid;
  Oid right = InvalidOid;
  op_input_types(part.comparison, &left, &right);
  return left == index->rd_opcintype[position] && right == left &&
         op_in_opfamily(part.comparison, index->rd_opfamily[position]) &&
         part.collation == index->rd_indcollation[position];
}

/// May raise.
bool is_unique_within(Relation index, const IndexNeed& need) {
  return index->rd_index->indisunique && need.known_columns(index) == index->rd_index->indnkeyatts;
}

/// May raise.
bool fits(Relation index, const IndexNeed& need) {
  const int known = need.known_columns(index);
  if (!need.ordered) return known == std::ssize(need.equal) || is_unique_within(index, need);
  return known == std::ssize(need.equal) && known < index->rd_index->indnkeyatts &&
         serves(index, known, *need.ordered);
}

/// As CREATE INDEX takes it, or null. May raise.
const char* spell(Oid table, const IndexNeed::Part& part) {
  const char* name = quote_identifier(get_attname(table, part.column, false));
  if (!OidIsValid(part.comparison)) return name;
  Oid type = InvalidOid;
  int32 modifier = 0;
  Oid collation = InvalidOid;
  get_atttypetypmodcoll(table, part.column, &type, &modifier, &collation);
  const Oid operator_class = GetDefaultOpClass(type, BTREE_AM_OID);
  if (!OidIsValid(operator_class) ||
      !op_in_opfamily(part.comparison, get_opclass_family(operator_class))) {
    return nullptr;
  }
  if (part.collation == collation || !OidIsValid(part.collation)) return name;
  return psprintf("%s COLLATE %s", name, generate_collation_name(part.collation));
}

double size_in_blocks(Oid table) {
  return pg::call([&] { return pg::count_blocks(table); });
}

}  // namespace

bool is_usable_btree(Relation index) {
  const FormData_pg_index& form = *index->rd_index;
  const TransactionId created = HeapTupleHeaderGetXmin(index->rd_indextuple->t_data);
  return index->rd_rel->relam == BTREE_AM_OID && form.indisvalid &&
         RelationGetIndexPredicate(index) == NIL &&
         (!form.indcheckxmin || TransactionIdPrecedes(created, TransactionXmin));
}

ScanKeyData btree_key(Relation index, int position, StrategyNumber strategy) {
  const Oid type = index->rd_opcintype[position];
  const Oid comparison =
      get_opfamily_member(index->rd_opfamily[position], type, type, static_cast<int16>(strategy));
  ScanKeyData key;
  ScanKeyEntryInitialize(&key, 0, static_cast<AttrNumber>(position + 1), strategy, InvalidOid,
                         index->rd_indcollation[position], get_opcode(comparison), 0);
  return key;
}

ScanKeyData null_key(AttrNumber column, int search) {
  ScanKeyData key;
  ScanKeyEntryInitialize(&key, SK_ISNULL | search, column, InvalidStrategy, InvalidOid, InvalidOid,
                         InvalidOid, 0);
  return key;
}

ScanKeyData with_value(ScanKeyData key, engine::Value value) {
  if (value.is_null()) return null_key(key.sk_attno, SK_SEARCHNULL);
  key.sk_argument = eval::to_datum(value);
  return key;
}

std::optional<std::size_t> IndexNeed::part_for(Relation index, int position) const {
  for (std::size_t part = 0; part < equal.size(); ++part) {
    if (serves(index, position, equal[part])) return part;
  }
  return std::nullopt;
}

int IndexNeed::known_columns(Relation index) const {
  const auto most = std::min<std::ptrdiff_t>(index->rd_index->indnkeyatts, std::ssize(equal));
  int known = 0;
  while (known < most && part_for(index, known)) ++known;
  return known;
}

Relation IndexNeed::open_index() const {
  Relation heap = table_open(table, NoLock);
  const List* indexes = RelationGetIndexList(heap);
  table_close(heap, NoLock);
  for (const Oid oid : pg::Each<Oid>(indexes)) {
    Relation index = index_open(oid, AccessShareLock);
    if (is_usable_btree(index) && fits(index, *this)) return index;
    index_close(index, AccessShareLock);
  }
  return nullptr;
}

bool IndexNeed::is_met() const {
  return pg::call([&] {
    Relation index = open_index();
    if (index != nullptr) index_close(index, NoLock);
    return index != nullptr;
  });
}

bool IndexNeed::finds_one_row() const {
  return pg::call([&] {
    Relation index = open_index();
    const bool unique = index != nullptr && is_unique_within(index, *this);
    if (index != nullptr) index_close(index, NoLock);
    return unique;
  });
}

std::string IndexNeed::command() const {
  std::vector<Part> parts = equal;
  if (ordered) parts.push_back(*ordered);
  return pg::call([&]() -> const char* {
    const char* list = "";
    for (const Part& part : parts) {
      const char* column = spell(table, part);
      if (column == nullptr) return "";
      list = psprintf("%s%s%s", list, *list == '\0' ? "" : ", ", column);
    }
    const char* schema = get_namespace_name(get_rel_namespace(table));
    return psprintf("CREATE INDEX ON %s (%s)",
                    quote_qualified_identifier(schema, get_rel_name(table)), list);
  });
}

/// The margin keeps a table of about that size from having its views planned again and again.
IndexCandidate IndexCandidate::after(const IndexNeed& need, double growth) {
  constexpr double kMargin = 2;
  constexpr double kFewestBlocksAssumed = 10;
  if (growth <= 1) return {need, 0};
  return {need, kMargin * growth * std::max(size_in_blocks(need.table), kFewestBlocksAssumed)};
}

bool IndexCandidate::has_become_useful() const {
  return size_in_blocks(need.table) >= blocks && need.is_met();
}

double growth_until_large(double rows, std::size_t columns) {
  constexpr double kBytesForRow = 48;
  constexpr double kShareOfLimit = 1.0 / 16;
  const double bytes =
      std::max(rows, 1.0) * (kBytesForRow + static_cast<double>(columns * sizeof(engine::Word)));
  return kShareOfLimit * 1024 * shared::options.memory_limit_kb / bytes;
}

double estimated_rows(Oid table) {
  return pg::call([&] {
    Relation heap = table_open(table, NoLock);
    BlockNumber blocks = 0;
    double rows = 0;
    double all_visible = 0;
    estimate_rel_size(heap, nullptr, &blocks, &rows, &all_visible);
    table_close(heap, NoLock);
    return rows;
  });
}

double estimated_values(Oid table, AttrNumber column, double unknown) {
  const double values = pg::call([&] {
    HeapTuple row = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(table), Int16GetDatum(column),
                                    BoolGetDatum(false));
    if (row == nullptr) return 0.0F;
    const float found = reinterpret_cast<Form_pg_statistic>(GETSTRUCT(row))->stadistinct;
    ReleaseSysCache(row);
    return found;
  });
  if (values == 0) return unknown;
  // A negative number is a share of the rows.
  return values > 0 ? values : std::max(-values * estimated_rows(table), 1.0);
}

}  // namespace live_views::scan
