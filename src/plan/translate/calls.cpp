#include "plan/translate/calls.hpp"

#include <array>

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
  return call->aggfnoid >= FirstNormalObjectId || call->aggtype == JSONOID ||
         call->aggtype == JSONBOID || std::ranges::count(kCollectors, call->aggfnoid) > 0;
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
  if (call->aggorder != NIL || call->aggdistinct != NIL || call->aggkind != AGGKIND_NORMAL ||
      !depends_on_order(call)) {
    return;
  }
  for (SortBy part : order) {
    part.column.collation = part.collation;
    TargetEntry* entry = add_argument(call, part.column, true);
    entry->ressortgroupref = entry->resno;
    auto* clause = NEW_NODE(SortGroupClause);
    clause->tleSortGroupRef = entry->ressortgroupref;
    clause->sortop = part.ordering;
    clause->nulls_first = part.nulls_first;
    pg::call([&] {
      clause->eqop = get_equality_op_for_ordering_op(part.ordering, nullptr);
      call->aggorder = lappend(call->aggorder, clause);
    });
  }
}

}  // namespace live_views::plan
