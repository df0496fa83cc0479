#include "plan/rewrite/inlining.hpp"

#include <utility>

#include "catalog/function_inputs.hpp"
#include "pg/list.hpp"
#include "pg/nodes.hpp"

extern "C" {
#include "catalog/pg_language.h"
#include "optimizer/clauses.h"
#include "parser/parse_coerce.h"
#include "rewrite/rewriteManip.h"
}

namespace live_views::plan {
namespace {

/// Functions that each call several others would otherwise make a query of any size.
constexpr int kMostInlinedCalls = 200;

/// A call of a function that can be inlined.
struct SqlCall {
  /// With all its arguments, by position.
  FuncExpr* call = nullptr;
  HeapTuple function = nullptr;

  const FormData_pg_proc& form() const {
    return *reinterpret_cast<Form_pg_proc>(GETSTRUCT(function));
  }
};

/// `call` is null unless the node is such a call, and its function reads a table or the clock.
SqlCall as_sql_call(Node* node) {
  auto* call = NODE_AS(FuncExpr, node);
  if (call == nullptr || call->funcid < FirstNormalObjectId) return {};
  const SqlCall found{pg::copy_node(call),
                      SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(call->funcid))};
  if (found.form().prolang != SQLlanguageId || found.form().provolatile != PROVOLATILE_STABLE ||
      found.form().prosecdef || !heap_attisnull(found.function, Anum_pg_proc_proconfig, nullptr)) {
    return {};
  }
  catalog::Inputs inputs;
  catalog::add_function(inputs, call->funcid, node, {});
  if (inputs.opaque_function == nullptr) return {};
  found.call->args =
      expand_function_arguments(found.call->args, false, call->funcresulttype, found.function);
  return found;
}

/// Null unless it is one query of one column.
Query* scalar_body(const SqlCall& called) {
  // The body is parsed without regard to the collation that the call gives its arguments.
  const Oid collation = called.call->inputcollid;
  if (OidIsValid(collation) && collation != DEFAULT_COLLATION_OID) return nullptr;
  List* statements = catalog::parse_sql_body(called.function, pg::as_node(called.call));
  if (list_length(statements) != 1) return nullptr;
  Query* body = catalog::rewrite_query(linitial_node(Query, statements));
  return ExecCleanTargetListLength(body->targetList) == 1 ? body : nullptr;
}

/// Puts `arguments` for the parameters of a tree whose own level is `depth` below theirs.
Node* with_arguments(Node* tree, const List* arguments, int depth) {
  if (const auto* parameter = NODE_AS(Param, tree);
      parameter != nullptr && parameter->paramkind == PARAM_EXTERN) {
    Node* argument = pg::copy_node(static_cast<Node*>(list_nth(arguments, parameter->paramid - 1)));
    IncrementVarSublevelsUp(argument, depth, 0);
    return argument;
  }
  auto visit = [&](Node* part) {
    return with_arguments(part, arguments, depth + (IsA(tree, Query) ? 1 : 0));
  };
  return pg::map_children(tree, visit);
}

Query* select_of(const List* values) {
  Query* query = makeNode(Query);
  query->commandType = CMD_SELECT;
  query->jointree = makeFromExpr(NIL, nullptr);
  query->hasSubLinks = checkExprHasSubLink(pg::as_node(values));
  for (Expr* value : pg::Each<Expr>(values)) {
    const auto position = static_cast<AttrNumber>(list_length(query->targetList) + 1);
    query->targetList =
        lappend(query->targetList, makeTargetEntry(value, position, pstrdup("value"), false));
  }
  return query;
}

/// Adds a lateral subquery to the FROM clause.
void add_source(Query* query, Query* source) {
  RangeTblEntry* range = makeNode(RangeTblEntry);
  range->rtekind = RTE_SUBQUERY;
  range->subquery = source;
  range->lateral = range->inFromCl = true;
  range->eref = makeAlias("call", NIL);
  for (int count = ExecCleanTargetListLength(source->targetList); count > 0; --count) {
    range->eref->colnames = lappend(range->eref->colnames, makeString(pstrdup("value")));
  }
  query->rtable = lappend(query->rtable, range);
  RangeTblRef* reference = makeNode(RangeTblRef);
  reference->rtindex = list_length(query->rtable);
  query->jointree->fromlist = lappend(query->jointree->fromlist, reference);
}

/// Null if the value is not simply the function's result, but one field of it.
Node* as_result(Node* value, const FuncExpr* call) {
  const Oid type = exprType(value);
  if (type != call->funcresulttype && type_is_rowtype(call->funcresulttype)) return nullptr;
  value = coerce_to_target_type(nullptr, value, type, call->funcresulttype, -1, COERCION_ASSIGNMENT,
                                COERCE_IMPLICIT_CAST, -1);
  if (value == nullptr) return nullptr;
  return applyRelabelType(value, call->funcresulttype, -1, call->funccollid, COERCE_IMPLICIT_CAST,
                          -1, false);
}

/// (SELECT value FROM (SELECT arguments) a, LATERAL (body) b WHERE a is not null LIMIT 1)
Node* as_subquery(const SqlCall& called, Query* body) {
  Node* result = as_result(
      pg::as_node(makeVarFromTargetEntry(2, linitial_node(TargetEntry, body->targetList))),
      called.call);
  if (result == nullptr) return nullptr;
  IncrementVarSublevelsUp(pg::as_node(called.call->args), 2, 0);
  Query* arguments = select_of(called.call->args);
  List* columns = NIL;
  List* present = NIL;
  for (TargetEntry* entry : pg::Each<TargetEntry>(arguments->targetList)) {
    columns = lappend(columns, makeVarFromTargetEntry(1, entry));
    NullTest* test = makeNode(NullTest);
    test->arg = &makeVarFromTargetEntry(1, entry)->xpr;
    test->nulltesttype = IS_NOT_NULL;
    if (called.form().proisstrict) present = lappend(present, test);
  }
  Query* query = select_of(lappend(NIL, result));
  add_source(query, arguments);
  add_source(query, castNode(Query, with_arguments(pg::as_node(body), columns, 0)));
  query->jointree->quals = pg::as_node(make_ands_explicit(present));
  query->limitCount =
      pg::as_node(makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(1), false, true));
  query->limitOption = LIMIT_OPTION_COUNT;
  SubLink* link = makeNode(SubLink);
  link->subLinkType = EXPR_SUBLINK;
  link->subselect = pg::as_node(query);
  return pg::as_node(link);
}

/// Whether the body's expression can stand for the call. A condition on the clock then stays one
/// on the caller's own rows.
bool is_bare_expression(const SqlCall& called, const Query& body) {
  for (const Node* argument : pg::Each<Node>(called.call->args)) {
    if (called.form().proisstrict || (!IsA(argument, Var) && !IsA(argument, Const))) return false;
  }
  return body.rtable == NIL && body.jointree->quals == nullptr && body.havingQual == nullptr &&
         body.limitCount == nullptr && body.limitOffset == nullptr && body.cteList == NIL &&
         !body.hasAggs && !body.hasWindowFuncs && !body.hasTargetSRFs && !body.hasSubLinks;
}

/// Whether the expression means the same from within a subquery.
bool can_move_down(Node* node) {
  auto is_tied = [](Node* part) { return !can_move_down(part); };
  return IsA(node, Query) || (!IsA(node, WindowFunc) && !expression_returns_set(node) &&
                              !pg::walk_children(node, is_tied));
}

class Inliner {
 public:
  Node* operator()(Node* node) {
    check_stack_depth();
    if (auto* query = NODE_AS(Query, node)) return visit_query(query);
    node = pg::map_children(node, *this);
    Node* inlined = inline_scalar(node);
    return inlined == nullptr ? node : inlined;
  }

 private:
  Node* visit_query(Query* query) {
    for (RangeTblEntry* range : pg::Each<RangeTblEntry>(query->rtable)) inline_set(range);
    Query* outer = std::exchange(query_, query);
    auto* result = castNode(Query, pg::map_children(pg::as_node(query), *this));
    result->hasSubLinks = query->hasSubLinks;
    query_ = outer;
    return pg::as_node(result);
  }

  void inline_set(RangeTblEntry* range) {
    if (range->rtekind != RTE_FUNCTION || budget_ == 0) return;
    auto* item = linitial_node(RangeTblFunction, range->functions);
    const SqlCall called = as_sql_call(item->funcexpr);
    if (called.call == nullptr) return;
    item->funcexpr = pg::as_node(called.call);
    PlannerInfo* planner = makeNode(PlannerInfo);
    planner->glob = makeNode(PlannerGlobal);
    Query* body = inline_set_returning_function(planner, range);
    if (body == nullptr) return;
    --budget_;
    range->rtekind = RTE_SUBQUERY;
    range->subquery = body;
    range->functions = NIL;
  }

  Node* inline_scalar(Node* node) {
    // Grouping sets tell their expressions from others by their form.
    if (budget_ == 0 || query_->groupingSets != NIL) return nullptr;
    const SqlCall called = as_sql_call(node);
    if (called.call == nullptr || !can_move_down(node)) return nullptr;
    Query* body = scalar_body(called);
    if (body == nullptr) return nullptr;
    --budget_;
    if (is_bare_expression(called, *body)) {
      Node* value = pg::as_node(linitial_node(TargetEntry, body->targetList)->expr);
      Node* result = as_result(with_arguments(value, called.call->args, 0), called.call);
      return result == nullptr ? nullptr : (*this)(result);
    }
    query_->hasSubLinks = true;
    return as_subquery(called, castNode(Query, visit_query(body)));
  }

  Query* query_ = nullptr;
  int budget_ = kMostInlinedCalls;
};

}  // namespace

Query* inline_functions(Query* query) { return castNode(Query, Inliner()(pg::as_node(query))); }

}  // namespace live_views::plan
