#pragma once

#include "engine/interrupts.hpp"
#include "engine/keys.hpp"

namespace live_views::engine {

/// A row with a number that decides most comparisons without reading it. Where that number says
/// everything, the row is the one of no columns and takes no memory.
struct SortedKey {
  std::int64_t prefix = 0;
  Row row = {};
};

/// The order of a `SortedRows`: by a sort key, then by `Row`'s own order unless peers are merged.
class RowOrder {
 public:
  enum class Peers : std::uint8_t { apart, merged };

  RowOrder() = default;
  explicit RowOrder(SortKey key, Peers peers = Peers::apart)
      : key_(std::move(key)), peers_(peers) {}

  const SortKey& key() const { return key_; }
  SortedKey key_of(Row row) const;

  int compare(SortedKey left, SortedKey right) const {
    if (left.prefix != right.prefix) return left.prefix < right.prefix ? -1 : 1;
    return left.row == right.row ? 0 : compare_different(left.row, right.row);
  }
  /// Zero between peers.
  int compare_keys(SortedKey left, SortedKey right) const {
    if (left.prefix != right.prefix) return left.prefix < right.prefix ? -1 : 1;
    return compare_rows(key_, left.row, right.row);
  }

 private:
  int compare_different(Row left, Row right) const;

  SortKey key_;
  Peers peers_ = Peers::apart;
};

/// The positions from `begin` up to, but without, `end`.
struct Span {
  Weight begin = 0;
  Weight end = 0;

  Weight size() const { return std::max<Weight>(end - begin, 0); }
  bool empty() const { return end <= begin; }
  Span within(Span other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  Span stretched_to(Weight point) const { return {std::min(begin, point), std::max(end, point)}; }
  bool operator==(const Span&) const = default;
};

/// A sorted multiset with order statistics: a B+ tree whose branches count what is under them.
///
/// An entry is a distinct key with its weight, which may be negative but is never zero. An index
/// counts entries. A position counts weights, and means something only while none is negative.
///
/// State: one pointer, then 24 bytes an entry and its row. A small set is one leaf of its own size.
/// Cost:  logarithmic.
class SortedRows {
 public:
  struct Entry {
    SortedKey key;
    Weight weight;
  };
  /// What comes before some point.
  struct Rank {
    Weight position = 0;
    std::int64_t index = 0;
  };
  struct Found {
    Entry entry;
    Rank rank;
  };
  class Reader;

  SortedRows() = default;
  SortedRows(SortedRows&& other) noexcept : root_(std::exchange(other.root_, nullptr)) {}
  SortedRows& operator=(SortedRows other) noexcept {
    std::swap(root_, other.root_);
    return *this;
  }
  ~SortedRows() {
    if (root_ != nullptr) destroy(root_);
  }

  /// Copies the row if it is new, and returns the entry's new weight. `weight` is not zero.
  Weight add(const RowOrder& order, SortedKey key, Weight weight);
  /// For sets of plain numbers.
  Weight add(std::int64_t number, Weight weight);

  bool empty() const { return root_ == nullptr; }
  /// The rank after the last entry.
  Rank end() const { return root_ == nullptr ? Rank() : totals(*root_); }
  Weight size() const { return end().position; }
  const Entry& front() const;
  const Entry& back() const;
  Found at_position(Weight position) const;
  Found at_index(std::int64_t index) const;

  /// The rank of the first key for which `before` is false. It must be true of a prefix.
  template <class Before>
  Rank partition_point(Before before) const;
  /// The positions of the entry with this key, which are none if there is no such entry.
  Span find(const RowOrder& order, SortedKey key) const;
  /// The positions of the entries that tie with this key.
  Span peers(const RowOrder& order, SortedKey key) const;

  /// Calls `visit` with each entry, in order.
  template <class Visit>
  void for_each(Visit&& visit) const {
    if (root_ != nullptr) visit_node(*root_, visit);
  }

 private:
  /// Entries or branches follow in the same allocation.
  struct alignas(Word) Node {
    std::uint16_t size;
    std::uint16_t capacity;
    bool is_leaf;
  };
  struct Branch {
    /// Borrowed from the first entry below.
    SortedKey key;
    Rank totals;
    Node* child;
  };
  struct LeafAt {
    const Node* leaf;
    Rank start;
  };
  class Update;

  template <class Slot>
  static std::span<Slot> slots(const Node& node) {
    return {reinterpret_cast<Slot*>(const_cast<Node*>(&node) + 1), node.size};
  }
  static void pass(Rank& rank, const Entry& entry) {
    rank.position += entry.weight;
    ++rank.index;
  }
  static void pass(Rank& rank, const Branch& branch) {
    rank.position += branch.totals.position;
    rank.index += branch.totals.index;
  }
  static Rank totals(const Node& node);
  static void release(Node* node) noexcept;
  static void destroy(Node* node) noexcept;
  LeafAt descend(std::int64_t Rank::*measure, std::int64_t target) const;
  Found locate(std::int64_t Rank::*measure, std::int64_t target) const;

  template <class Visit>
  static void visit_node(const Node& node, Visit& visit) {
    if (node.is_leaf) {
      poll_interrupts();
      for (const Entry& entry : slots<Entry>(node)) visit(entry);
    } else {
      for (const Branch& branch : slots<Branch>(node)) visit_node(*branch.child, visit);
    }
  }

  Node* root_ = nullptr;
};

/// Reads by position, in constant time when near the last one read. The rows must not change.
class SortedRows::Reader {
 public:
  explicit Reader(const SortedRows& rows) : rows_(&rows) {}

  const Entry& at(Weight position) {
    if (position < run_.begin || position >= run_.end) seek(position);
    return *entry_;
  }
  /// The positions of the entry last read.
  Span run() const { return run_; }

  /// Calls `visit` with each row in `span` and the number of its copies there.
  template <class Visit>
  void for_each(Span span, Visit&& visit) {
    while (!span.empty()) {
      poll_interrupts();
      const Row row = at(span.begin).key.row;
      const Weight copies = std::min(run_.end, span.end) - span.begin;
      span.begin += copies;
      visit(row, copies);
    }
  }

  /// The same for the rows of `span` that are not in `except`, whose end is not before its start.
  template <class Visit>
  void for_each_outside(Span span, Span except, Visit&& visit) {
    for_each({span.begin, std::min(span.end, except.begin)}, visit);
    for_each({std::max(span.begin, except.end), span.end}, visit);
  }

 private:
  void seek(Weight position);

  const SortedRows* rows_;
  const Entry* entry_ = nullptr;
  Span run_;
  Span leaf_;
};

template <class Before>
SortedRows::Rank SortedRows::partition_point(Before before) const {
  Rank rank;
  if (root_ == nullptr) return rank;
  const auto slot_before = [&](const auto& slot) { return before(slot.key); };
  const Node* node = root_;
  while (!node->is_leaf) {
    const std::span<Branch> branches = slots<Branch>(*node);
    const auto last = std::partition_point(branches.begin() + 1, branches.end(), slot_before) - 1;
    std::for_each(branches.begin(), last, [&](const Branch& branch) { pass(rank, branch); });
    node = last->child;
  }
  const std::span<Entry> entries = slots<Entry>(*node);
  std::for_each(entries.begin(), std::ranges::partition_point(entries, slot_before),
                [&](const Entry& entry) { pass(rank, entry); });
  return rank;
}

}  // namespace live_views::engine
