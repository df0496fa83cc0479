#pragma once

// What the indexes share: nodes that end in their row, and a table of one node for each key.

#include <boost/unordered/unordered_flat_set.hpp>
#include <new>

#include "engine/delta.hpp"

namespace live_views::engine {

/// A weighted row that is kept, in one allocation with whatever leads to others.
template <class Links>
struct RowNode : Links {
  Weight weight;

  Row row() const { return Row(reinterpret_cast<const Word*>(this + 1)); }
  std::size_t words() const { return words(row()); }

  static std::size_t words(Row row) { return words_for(sizeof(RowNode)) + row.words().size(); }
  static RowNode* place(Word* memory, Row row, Weight weight) {
    std::ranges::copy(row.words(), memory + words_for(sizeof(RowNode)));
    return new (memory) RowNode{{}, weight};
  }
  static RowNode* create(Row row, Weight weight) {
    return place(Allocator<Word>().allocate(words(row)), row, weight);
  }
  static void destroy(RowNode* node) {
    Allocator<Word>().deallocate(reinterpret_cast<Word*>(node), node->words());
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

  Row row() const { return node->row(); }
};

/// Finds some entry of that hash, without visiting any node.
struct HashOnly {
  std::uint32_t hash;
};

/// Both the hash and the equality of a `KeyTable`.
template <class Entry>
struct KeyRules {
  using is_transparent = void;

  const Columns* columns;

  std::size_t operator()(const auto& key) const { return key.hash; }
  bool operator()(const KeyView& key, const Entry& entry) const {
    return key.hash == entry.hash && key.is_key_of(entry.row(), *columns);
  }
  bool operator()(HashOnly key, const Entry& entry) const { return key.hash == entry.hash; }
  bool operator()(const Entry& left, const Entry& right) const { return left.node == right.node; }
};

template <class Entry>
using KeyTable =
    boost::unordered_flat_set<Entry, KeyRules<Entry>, KeyRules<Entry>, Allocator<Entry>>;

/// Calls `fetch` with the entries that the rows' keys will probably find. The lookups do not depend
/// on each other, so the processor runs them side by side.
template <class Entry, class Fetch>
void prefetch_keys(const KeyTable<Entry>& table, std::span<const Row> rows, const Columns& key,
                   Fetch fetch) {
  constexpr std::size_t kCachedEntries = 4096;
  if (table.size() <= kCachedEntries) return;
  std::array<HashOnly, kRowsPrepared> hashes{};
  for (std::size_t index = 0; index < rows.size(); ++index) {
    hashes[index] = {KeyView(rows[index], key).hash};
  }
  for (const HashOnly hash : std::span(hashes).first(rows.size())) {
    if (const auto found = table.find(hash); found != table.end()) fetch(*found);
  }
}

/// Frees the table of a set that has lost most of its entries.
template <class Set>
void shrink_if_sparse(Set& set) {
  constexpr std::size_t kSmallTable = 64;
  if (set.bucket_count() > kSmallTable && set.size() < set.bucket_count() / 8) set.rehash(0);
}

/// Adds a new node for `row` to `set`, which holds pointers to nodes.
template <class Node, class Set>
Node* insert_node(Set& set, std::uint32_t hash, Row row, Weight weight) {
  std::unique_ptr<Node, decltype(&Node::destroy)> node(Node::create(row, weight), &Node::destroy);
  set.insert(typename Set::value_type{node.get(), hash});
  return node.release();
}

}  // namespace live_views::engine
