#include "plan/rewrite/ranges.hpp"

#include <array>

namespace live_views::plan {
namespace {

struct RangeKind {
  Oid range;
  Oid element;
  const char* least;
  const char* greatest;
};

constexpr std::array<RangeKind, 6> kRangeKinds{{
    {INT4RANGEOID, INT4OID, "-2147483648", "2147483647"},
    {INT8RANGEOID, INT8OID, "-9223372036854775808", "9223372036854775807"},
    {NUMRANGEOID, NUMERICOID, "-Infinity", "NaN"},
    {DATERANGEOID, DATEOID, "-infinity", "infinity"},
    {TSRANGEOID, TIMESTAMPOID, "-infinity", "infinity"},
    {TSTZRANGEOID, TIMESTAMPTZOID, "-infinity", "infinity"},
}};

/// An empty range reaches everywhere, like an unbounded one, since every range contains it.
Node* end_of(Node* range, Oid function, Oid element, const char* unbounded) {
  Node* end = call_function(function, {range});
  NODE_AS(FuncExpr, end)->funcresulttype = element;
  const Datum extreme = pg::call([&] {
    Oid input = InvalidOid;
    Oid parameter = InvalidOid;
    getTypeInputInfo(element, &input, &parameter);
    return OidInputFunctionCall(input, const_cast<char*>(unbounded), parameter, -1);
  });
  return case_when(is_null(range), null_like(end),
                   case_when(is_null(end), make_constant(element, extreme), end));
}

Extent extent_of(Node* value, const RangeKind& kind) {
  if (type_of(value) != kind.range) return {value, value};
  return {end_of(value, F_LOWER_ANYRANGE, kind.element, kind.least),
          end_of(value, F_UPPER_ANYRANGE, kind.element, kind.greatest)};
}

}  // namespace

std::optional<Overlap> implied_overlap(const OpExpr* test, Node* left, Node* right) {
  constexpr std::array<Oid, 5> kOperators = {OID_RANGE_OVERLAP_OP, OID_RANGE_CONTAINS_OP,
                                             OID_RANGE_CONTAINED_OP, OID_RANGE_CONTAINS_ELEM_OP,
                                             OID_RANGE_ELEM_CONTAINED_OP};
  if (std::ranges::count(kOperators, test->opno) == 0) return std::nullopt;
  for (const RangeKind& kind : kRangeKinds) {
    const auto fits = [&](Node* value) {
      return type_of(value) == kind.range || type_of(value) == kind.element;
    };
    if (!fits(left) || !fits(right)) continue;
    const Oid family = pg::call(
        [&] { return lookup_type_cache(kind.element, TYPECACHE_BTREE_OPFAMILY)->btree_opf; });
    return Overlap{extent_of(left, kind),
                   extent_of(right, kind),
                   {engine::Comparator::at_most, family, kind.element, kind.element, InvalidOid}};
  }
  return std::nullopt;
}

}  // namespace live_views::plan
