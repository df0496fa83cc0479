#include "plan/translate/calls.hpp"

#include <array>

#include "eval/aggregates/method.hpp"
#include "plan/relation/algebra.hpp"

namespace live_views::plan {
namespace {

Aggref* make_aggregate_call(Oid function, Oid result, Oid state) {
  auto* call = NEW_NODE(Aggref);
  call->aggfnoid = function;
  call->aggtype = result;
  call->aggtranstype = state;
  call->aggkind = AGGKIND_NORMAL;
  call->aggsplit = AGGSPLIT_SIMPLE;
  return call;
}

TargetEntry* add_argument(Aggref* call, Column column, bool only_sorts) {
  auto* value = reinterpret_cast<Expr*>(column.reference());
  return pg::call([&] {
    const auto position = static_cast<AttrNumber>(list_length(call->args) + 1);
    TargetEntry* entry = makeTargetEntry(value, position, nullptr, only_sorts);
    call->args = lappend(call->args, entry);
    return entry;
  });
}

bool depends_on_order(const Aggref* call) {
  constexpr std::array<Oid, 5> kCollectors = {F_ARRAY_AGG_ANYARRAY, F_ARRAY_AGG_ANYNONARRAY,
                                              F_STRING_AGG_TEXT_TEXT, F_STRING_AGG_BYTEA_BYTEA,
                                              F_XMLAGG};
  if (call->aggdistinct != NIL || call->aggkind != AGGKIND_NORMAL) return false;
  if (call->aggfnoid >= FirstNormalObjectId) {
    return !OidIsValid(
        eval::Invocation(call->aggfnoid, call->inputcollid, call->aggtype, {}).sort_operator);
  }
  return call->aggtype == JSONOID || call->aggtype == JSONBOID ||
         std::ranges::count(kCollectors, call->aggfnoid) > 0;
}

void add_sort_key(Aggref* call, SortBy key) {
  key.column.collation = key.collation;
  Index last_reference = 0;
  for (const TargetEntry* entry : pg::Each<TargetEntry>(call->args)) {
    last_reference = std::max(last_reference, entry->ressortgroupref);
  }
  auto* clause = NEW_NODE(SortGroupClause);
  clause->tleSortGroupRef = add_argument(call, key.column, true)->ressortgroupref =
      last_reference + 1;
  clause->sortop = key.ordering;
  clause->nulls_first = key.nulls_first;
  pg::call([&] {
    clause->eqop = get_equality_op_for_ordering_op(key.ordering, nullptr);
    call->aggorder = lappend(call->aggorder, clause);
  });
}

/// The operator `*<`, which orders records of any types by their bytes.
Oid record_image_order() {
  return pg::call([] {
    List* name =
        lappend(lappend(NIL, makeString(pstrdup("pg_catalog"))), makeString(pstrdup("*<")));
    return OpernameGetOprid(name, RECORDOID, RECORDOID);
  });
}

}  // namespace

op::Call count_rows() {
  Aggref* call = make_aggregate_call(F_COUNT_, INT8OID, INT8OID);
  call->aggstar = true;
  return {Column::fresh(INT8OID), pg::as_node(call)};
}

op::Call collect_array(Column element, const Order& order) {
  const Oid type = pg::call([&] { return get_promoted_array_type(element.type); });
  const Oid function = type == element.type ? F_ARRAY_AGG_ANYARRAY : F_ARRAY_AGG_ANYNONARRAY;
  Aggref* call = make_aggregate_call(function, type, INTERNALOID);
  call->aggcollid = call->inputcollid = element.collation;
  call->aggargtypes = pg::call([&] { return lappend_oid(NIL, element.type); });
  add_argument(call, element, false);
  keep_input_order(call, order);
  return {Column::fresh_for(call), pg::as_node(call)};
}

void keep_input_order(Aggref* call, const Order& order) {
  if (call->aggorder != NIL || !depends_on_order(call)) return;
  for (const SortBy& key : order) add_sort_key(call, key);
}

void align_calls(const std::vector<op::Call>& calls, RelationPtr& input) {
  std::vector<Aggref*> aligned;
  ColumnSet arguments;
  for (const op::Call& call : calls) {
    auto* aggregate = NODE_AS(Aggref, call.function);
    if (!depends_on_order(aggregate)) continue;
    aligned.push_back(aggregate);
    add_all(arguments, columns_in(aggregate));
  }
  if (aligned.size() < 2) return;
  auto* row = NEW_NODE(RowExpr);
  row->row_typeid = RECORDOID;
  row->row_format = COERCE_EXPLICIT_CALL;
  for (const Column column : arguments) {
    Node* field = column.reference();
    pg::call([&] {
      row->args = lappend(row->args, field);
      row->colnames = lappend(row->colnames, makeString(pstrdup("field")));
    });
  }
  const SortBy by_image{extend(input, pg::as_node(row)), record_image_order()};
  for (Aggref* aggregate : aligned) add_sort_key(aggregate, by_image);
}

}  // namespace live_views::plan
