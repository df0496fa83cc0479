#pragma once

// Where plan trees differ between versions of the server.

#include "pg/guard.hpp"

namespace live_views::pg {

/// The columns that a plan node compares for equality.
struct EqualityColumns {
  int count;
  const AttrNumber* positions;
  const Oid* operators;
  const Oid* collations;
};

inline EqualityColumns compared_columns(const SetOp* node) {
#if PG_VERSION_NUM >= 180000
  return {node->numCols, node->cmpColIdx, node->cmpOperators, node->cmpCollations};
#else
  return {node->numCols, node->dupColIdx, node->dupOperators, node->dupCollations};
#endif
}

/// The equality that goes with one of those columns' operators, which a sorted node may give as an
/// ordering.
inline Oid as_equality([[maybe_unused]] const SetOp* node, Oid comparison) {
#if PG_VERSION_NUM >= 180000
  if (node->strategy == SETOP_SORTED) {
    return call([&] { return get_equality_op_for_ordering_op(comparison, nullptr); });
  }
#endif
  return comparison;
}

/// The integer column that is 0 in rows of the left operand and 1 in those of the right, where
/// both come from one child. Zero where each has a child of its own.
inline AttrNumber operand_flag([[maybe_unused]] const SetOp* node) {
#if PG_VERSION_NUM >= 180000
  return 0;
#else
  return node->flagColIdx;
#endif
}

/// What JSON_OBJECT and its kind are given. Empty for any other node.
inline List* json_constructor_arguments([[maybe_unused]] const Node* node) {
#if PG_VERSION_NUM >= 160000
  if (IsA(node, JsonConstructorExpr))
    return reinterpret_cast<const JsonConstructorExpr*>(node)->args;
#endif
  return NIL;
}

/// Whether this is JSON_VALUE or one of its kind, which convert their result to a type.
inline bool is_json_query([[maybe_unused]] const Node* node) {
#if PG_VERSION_NUM >= 170000
  return IsA(node, JsonExpr);
#else
  return false;
#endif
}

/// Whether this is JSON_OBJECT or one of its kind.
inline bool is_json_constructor([[maybe_unused]] const Node* node) {
#if PG_VERSION_NUM >= 160000
  return IsA(node, JsonConstructorExpr);
#else
  return false;
#endif
}

/// The type that a join has once its inputs change places, if it is one that keeps inner rows.
/// Otherwise its own.
inline JoinType unmirrored(JoinType type) {
  switch (type) {
    case JOIN_RIGHT: return JOIN_LEFT;
#if PG_VERSION_NUM >= 160000
    case JOIN_RIGHT_ANTI: return JOIN_ANTI;
#endif
#if PG_VERSION_NUM >= 180000
    case JOIN_RIGHT_SEMI: return JOIN_SEMI;
#endif
    default: return type;
  }
}

}  // namespace live_views::pg
