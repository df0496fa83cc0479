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
  KeyView(Row whole, const Columns& key) : row(whole), columns(&key) {
    Word mixed = 0;
    for (const std::size_t column : key) {
      const Value value = row[column];
      mixed = mix_hash(mixed, value.kind() == Value::Kind::bytes ? value.hash() : value.word());
    }
    hash = static_cast<std::uint32_t>(mixed);
  }

  bool is_key_of(Row other, const Columns& key) const {
    for (std::size_t index = 0; index < key.size(); ++index) {
      if (row[(*columns)[index]] != other[key[index]]) return false;
    }
    return true;
  }

  Row row;
  const Columns* columns;
  std::uint32_t hash;
};

/// Keys are read from the nodes' rows. An entry may be pointed at another node with the same key.
template <class Node>
struct KeyEntry {
  mutable Node* node;
  /// Kept here so that a table can grow without visiting its nodes.
  std::uint32_t hash;
  /// For the index's own use.
  mutable std::uint32_t count = 0;
};

/// Both the hash and the equality of a `KeyTable`.
template <class Node>
struct KeyRules {
  using is_transparent = void;

  const Columns* columns;

  std::size_t operator()(const auto& key) const { return key.hash; }
  bool operator()(const KeyView& key, KeyEntry<Node> entry) const {
    return key.hash == entry.hash && key.is_key_of(entry.node->row(), *columns);
  }
  bool operator()(KeyEntry<Node> left, KeyEntry<Node> right) const {
    return left.node == right.node;
  }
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
Node* insert_node(Set& set, std::uint32_t hash, Row row, Weight weight) {
  std::unique_ptr<Node, decltype(&Node::destroy)> node(Node::create(row, weight), &Node::destroy);
  set.insert(KeyEntry<Node>{node.get(), hash});
  return node.release();
}

}  // namespace live_views::engine
