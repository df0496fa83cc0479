#pragma once

// Walks over expression trees with ordinary C++ callbacks, which may throw but must not raise.

#include <exception>

#include "pg/guard.hpp"
#include "pg/nodes.hpp"

namespace live_views::pg {

/// Calls `enter` on each node, parents first, and skips the children of those it returns false for.
template <class Enter>
void visit(const void* tree, Enter&& enter) {
  if (tree == nullptr) return;
  struct Walker {
    Enter& enter;
    std::exception_ptr failure;

    bool operator()(Node* node) {
      try {
        if (!enter(node)) return false;
      } catch (...) {
        failure = std::current_exception();
        return true;
      }
      return walk_children(node, *this);
    }
  } walker{enter, nullptr};
  call([&] { walker(as_node(tree)); });
  if (walker.failure) std::rethrow_exception(walker.failure);
}

/// Whether `test` holds for any node.
template <class Test>
bool contains(const void* tree, Test&& test) {
  bool found = false;
  visit(tree, [&](Node* node) { return !(found = found || test(node)); });
  return found;
}

/// Copies a tree. Where `replace` returns a node, that takes the place of the whole subtree.
template <class Replace>
Node* rewrite(const void* tree, Replace&& replace) {
  if (tree == nullptr) return nullptr;
  struct Mutator {
    Replace& replace;
    std::exception_ptr failure;

    Node* operator()(Node* node) {
      if (failure) return node;
      try {
        if (Node* replacement = replace(node)) return replacement;
      } catch (...) {
        failure = std::current_exception();
        return node;
      }
      return map_children(node, *this);
    }
  } mutator{replace, nullptr};
  Node* result = call([&] { return mutator(as_node(tree)); });
  if (mutator.failure) std::rethrow_exception(mutator.failure);
  return result;
}

}  // namespace live_views::pg
