#include "read/pushdown.hpp"

#include "pg/list.hpp"
#include "pg/nodes.hpp"

extern "C" {
#include "parser/parse_relation.h"
}

namespace live_views::read {
namespace {

bool is_harmless(Oid operator_oid) {
  const Oid function = get_opcode(operator_oid);
  return function < FirstNormalObjectId && get_func_leakproof(function) &&
         func_volatile(function) == PROVOLATILE_IMMUTABLE;
}

/// Finds what cannot be pushed down, and points columns at the first range table entry.
struct ConditionMover {
  bool operator()(Node* node) {
    if (auto* column = NODE_AS(Var, node)) {
      column->varno = 1;
      return column->varattno <= 0;
    }
    if (const auto* call = NODE_AS(OpExpr, node)) {
      if (!is_harmless(call->opno)) return true;
    } else if (const auto* list = NODE_AS(ScalarArrayOpExpr, node)) {
      if (!is_harmless(list->opno)) return true;
    } else if (!IsA(node, Const) && !IsA(node, List) && !IsA(node, BoolExpr) &&
               !IsA(node, NullTest) && !IsA(node, RelabelType)) {
      return true;
    }
    return pg::walk_children(node, *this);
  }
};

}  // namespace

Query* restrict_query(Query* query, const List* conditions) {
  List* pushed = NIL;
  for (const Node* condition : pg::Each<Node>(conditions)) {
    Node* copy = pg::copy_node(condition);
    if (!ConditionMover()(copy)) pushed = lappend(pushed, copy);
  }
  if (pushed == NIL) return query;

  ParseState* parser = make_parsestate(nullptr);
  addRangeTableEntryForSubquery(parser, query, makeAlias("live_view", NIL), false, true);
  RangeTblRef* from = makeNode(RangeTblRef);
  from->rtindex = 1;
  Query* outer = makeNode(Query);
  outer->commandType = CMD_SELECT;
  outer->canSetTag = true;
  outer->rtable = parser->p_rtable;
  outer->jointree = makeFromExpr(list_make1(from), pg::as_node(make_ands_explicit(pushed)));
  for (auto* column : pg::Each<TargetEntry>(query->targetList)) {
    if (column->resjunk) continue;
    auto* value = reinterpret_cast<Expr*>(makeVarFromTargetEntry(1, column));
    outer->targetList =
        lappend(outer->targetList, makeTargetEntry(value, column->resno, column->resname, false));
  }
  return outer;
}

}  // namespace live_views::read
