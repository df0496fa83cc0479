#include "plan/translate/barriers.hpp"

#include <set>

#include "eval/not_incremental.hpp"
#include "pg/list.hpp"
#include "pg/plans.hpp"
#include "pg/rewrite.hpp"

namespace live_views::plan {
namespace {

/// May raise.
bool is_untrusted_function(Oid function, void* /*context*/) {
  if (function < FirstNormalObjectId) return false;
  HeapTuple row = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
  const auto* form = reinterpret_cast<Form_pg_proc>(GETSTRUCT(row));
  return !form->proleakproof && !superuser_arg(form->proowner);
}

/// Whether making a value of this type can run a domain's CHECK. May raise.
bool may_run_check(Oid type) {
  if (type < FirstNormalObjectId) return false;
  const char kind = get_typtype(type);
  return kind == TYPTYPE_BASE ? may_run_check(get_element_type(type)) : kind != TYPTYPE_ENUM;
}

/// May raise.
bool runs_untrusted_code(Node* node) {
  const List* types = NIL;
  if (const auto* function = NODE_AS(RangeTblFunction, node)) types = function->funccoltypes;
  if (const auto* table = NODE_AS(TableFunc, node)) types = table->coltypes;
  for (const Oid type : pg::Each<Oid>(types)) {
    if (may_run_check(type)) return true;
  }
  const bool makes_value = IsA(node, FuncExpr) || IsA(node, CoerceViaIO) ||
                           IsA(node, CoerceToDomain) || pg::is_json_query(node);
  return (makes_value && may_run_check(exprType(node))) ||
         check_functions_in_node(node, is_untrusted_function, nullptr);
}

}  // namespace

void check_barriers(const Query* query) {
  bool has_barrier = false;
  bool is_untrusted = false;
  // A policy without subqueries sees only its own table's rows, which is its purpose.
  std::set<const Node*> plain_policies;
  const auto note_barriers = [&](const Query& level) {
    for (const auto* range : pg::Each<RangeTblEntry>(level.rtable)) {
      has_barrier = has_barrier || range->security_barrier || range->securityQuals != NIL;
      for (const Node* policy : pg::Each<Node>(range->securityQuals)) {
        if (!pg::contains(policy, [](Node* part) { return IsA(part, SubLink); }))
          plain_policies.insert(policy);
      }
    }
  };
  pg::visit(query, [&](Node* node) {
    if (plain_policies.contains(node)) return false;
    if (const auto* level = NODE_AS(Query, node)) note_barriers(*level);
    is_untrusted = is_untrusted || pg::call([&] { return runs_untrusted_code(node); });
    return true;
  });
  if (has_barrier && is_untrusted) {
    throw eval::NotIncremental(
        "a user's function or domain, beside rows that a policy or security barrier hides");
  }
}

}  // namespace live_views::plan
