#include "plan/rewrite/failures.hpp"

#include <array>
#include <string_view>

#include "pg/plans.hpp"
#include "plan/rewrite/shrinking.hpp"

namespace live_views::plan {
namespace {

bool is_harmless_function(Oid function) {
  constexpr std::array<std::string_view, 11> kNames = {
      "abs",    "date_bin", "date_part", "date_trunc", "extract", "left",
      "length", "lower",    "round",     "substring",  "upper"};
  if (pg::call([&] { return get_func_leakproof(function); })) return true;
  return function < FirstGenbkiObjectId &&
         std::ranges::count(kNames, pg::call([&] { return get_func_name(function); })) > 0;
}

bool is_harmless_operator(Oid operator_id, const List* operands) {
  constexpr std::array<std::string_view, 17> kNames = {
      "=",  "<>", "<",   "<=", ">",   ">=", "+",  "-", "*",
      "||", "~~", "!~~", "->", "->>", "@>", "<@", "&&"};
  const std::string_view name = pg::call([&] { return get_opname(operator_id); });
  // A division by the constant zero fails for every row.
  if (name == "/" || name == "%") return IsA(llast(operands), Const);
  return std::ranges::count(kNames, name) > 0;
}

bool is_fallible(Node* node) {
  if (const auto* call = NODE_AS(FuncExpr, node)) {
    return call->funcformat != COERCE_IMPLICIT_CAST && !is_harmless_function(call->funcid);
  }
  if (const auto* call = NODE_AS(OpExpr, node))
    return !is_harmless_operator(call->opno, call->args);
  if (const auto* cast = NODE_AS(CoerceViaIO, node)) return cast->resulttype != TEXTOID;
  return IsA(node, CoerceToDomain) || IsA(node, XmlExpr) || pg::is_json_query(node) ||
         pg::is_json_constructor(node);
}

}  // namespace

bool may_fail(const void* expression) { return pg::contains(expression, is_fallible); }

bool cannot_fail(const void* expression) {
  const auto is_leakproof = [](Oid operator_id) {
    return pg::call([&] { return get_func_leakproof(get_opcode(operator_id)); });
  };
  return !pg::contains(expression, [&](Node* node) {
    if (is_shrinking_call(node)) return false;
    if (const auto* call = NODE_AS(OpExpr, node)) return !is_leakproof(call->opno);
    if (const auto* call = NODE_AS(ScalarArrayOpExpr, node)) return !is_leakproof(call->opno);
    return !IsA(node, Param) && !IsA(node, Const) && !IsA(node, List) && !IsA(node, RelabelType) &&
           !IsA(node, BoolExpr) && !IsA(node, NullTest) && !IsA(node, BooleanTest);
  });
}

bool may_fail_itself(const Relation& node) {
  if (const auto* filter = node.as<op::Filter>()) return may_fail(make_list(filter->conditions));
  if (const auto* join = node.as<op::Join>()) return may_fail(make_list(join->conditions));
  if (const auto* extend = node.as<op::Extend>()) {
    return std::ranges::any_of(extend->assignments,
                               [](const Assignment& each) { return may_fail(each.value); });
  }
  return node.as<op::Expand>() != nullptr || node.as<op::Recursion>() != nullptr;
}

bool may_fail(const RelationPtr& relation) {
  bool found = false;
  transform(relation, [&](const RelationPtr& node) {
    found = found || may_fail_itself(*node);
    return node;
  });
  return found;
}

}  // namespace live_views::plan
