#pragma once

// What the indexes share: nodes that end in their row, and a table of one node for each key.

#include <boost/unordered/unordered_flat_set.hpp>
#include <new>

#include "engine/row.hpp"

namespace live_views::engine {

/// A node and its row in one allocation.
template <class Links>
struct RowNode : Links {
  Weight weight;

  Row row() const { return Row(reinterpret_cast<const Word*>(this + 1)); }

  static RowNode* create(Row row, Weight weight) {
    Word* words = Allocator<Word>().allocate(words_for(sizeof(RowNode)) + row.words().size());
    std::ranges::copy(row.words(), words + words_for(sizeof(RowNode)));
    return new (words) RowNode{{}, weight};
  }

  static void destroy(RowNode* node) {
    Allocator<Word>().deallocate(reinterpret_cast<Word*>(node),
                                 words_for(sizeof(RowNode)) + node->row().words().size());
  }
};

/// Some columns of a row.
struct KeyView {
  Row row;
  const Columns* columns;

  Word hash() const {
    Word hash = 0;
    for (const std::size_t column : *columns) {
      const Value value = row[column];
      hash = mix_hash(hash, value.kind() == Value::Kind::bytes ? value.hash() : value.word());
    }
    return hash;
  }

  friend bool operator==(KeyView left, KeyView right) {
    for (std::size_t index = 0; index < left.columns->size(); ++index) {
      if (left.row[(*left.columns)[index]] != right.row[(*right.columns)[index]]) return false;
    }
    return true;
  }
};

/// Keys are read from the nodes' rows, so an entry is one pointer. It may be pointed at another
/// node with the same key.
template <class Node>
struct KeyEntry {
  mutable Node* node;
};

/// Both the hash and the equality of a `KeyTable`.
template <class Node>
struct KeyRules {
  using is_transparent = void;
  using is_avalanching = void;

  const Columns* columns;

  KeyView view(KeyEntry<Node> entry) const { return {entry.node->row(), columns}; }
  KeyView view(KeyView key) const { return key; }
  std::size_t operator()(auto key) const { return view(key).hash(); }
  bool operator()(auto left, auto right) const { return view(left) == view(right); }
};

template <class Node>
using KeyTable = boost::unordered_flat_set<KeyEntry<Node>, KeyRules<Node>, KeyRules<Node>,
                                           Allocator<KeyEntry<Node>>>;

/// Frees the table of a set that has lost most of its entries.
template <class Set>
void shrink_if_sparse(Set& set) {
  constexpr std::size_t kSmallTable = 1024;
  if (set.bucket_count() > kSmallTable && set.size() < set.bucket_count() / 8) set.rehash(0);
}

/// Adds a new node for `row` to `set`, which holds pointers to nodes.
template <class Node, class Set>
Node* insert_node(Set& set, Row row, Weight weight) {
  std::unique_ptr<Node, decltype(&Node::destroy)> node(Node::create(row, weight), &Node::destroy);
  set.insert(KeyEntry<Node>{node.get()});
  return node.release();
}

}  // namespace live_views::engine
