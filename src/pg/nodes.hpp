#pragma once

// Typed access to the server's node trees. Callbacks run beneath C frames: they may raise, but may
// neither throw nor own anything with a destructor.

#include "pg/postgres.hpp"

namespace live_views::pg {

/// The node as a T, or null if it is something else.
#define NODE_AS(type, node) (::live_views::pg::node_as<type>((node), T_##type))

template <class T>
T* node_as(const void* node, NodeTag tag) {
  if (node == nullptr || nodeTag(node) != tag) return nullptr;
  return static_cast<T*>(const_cast<void*>(node));
}

inline Node* as_node(const void* node) { return static_cast<Node*>(const_cast<void*>(node)); }

template <class T>
T* copy_node(const T* node) {
  return static_cast<T*>(copyObjectImpl(node));
}

/// `visit`, a callable on `Node*`, as the C function that the tree functions take.
template <class Result, class Visit>
auto tree_callback() {
  Result (*callback)(Node*, void*) = [](Node* node, void* visit) -> Result {
    return node == nullptr ? Result{} : (*static_cast<Visit*>(visit))(node);
  };
#if PG_VERSION_NUM >= 160000
  return callback;
#else
  return reinterpret_cast<Result (*)()>(reinterpret_cast<void (*)()>(callback));
#endif
}

/// Calls `visit` on each direct child of an expression or query until one returns true.
template <class Visit>
bool walk_children(Node* node, Visit& visit, int query_flags = 0) {
  if (auto* query = NODE_AS(Query, node)) {
    return query_tree_walker(query, (tree_callback<bool, Visit>()), &visit, query_flags);
  }
  // The server's mutator stops at a WHEN clause, but its walker passes through and does not know
  // it.
  if (const auto* branch = NODE_AS(CaseWhen, node)) {
    return visit(as_node(branch->expr)) || visit(as_node(branch->result));
  }
#if PG_VERSION_NUM >= 160000
  // The mutator stops at these too.
  if (IsA(node, JsonFormat) || IsA(node, JsonReturning)) return false;
#endif
  return expression_tree_walker(node, (tree_callback<bool, Visit>()), &visit);
}

/// Copies an expression or query, with each direct child replaced by what `visit` returns for it.
template <class Visit>
Node* map_children(Node* node, Visit& visit) {
  if (auto* query = NODE_AS(Query, node)) {
    return as_node(query_tree_mutator(query, (tree_callback<Node*, Visit>()), &visit, 0));
  }
  return expression_tree_mutator(node, (tree_callback<Node*, Visit>()), &visit);
}

}  // namespace live_views::pg
