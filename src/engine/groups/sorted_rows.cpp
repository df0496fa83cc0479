#include "engine/groups/sorted_rows.hpp"

namespace live_views::engine {
namespace {

constexpr std::size_t kNodeSlots = 32;
/// Below a full node, so that one row coming and going does not split and merge every time.
constexpr std::size_t kMergedSlots = 24;

Row copy_row(Row row) {
  if (row.columns() == 0) return {};
  Word* words = Allocator<Word>().allocate(row.words().size());
  std::ranges::copy(row.words(), words);
  return Row(words);
}

void free_row(Row row) noexcept {
  if (row.columns() == 0) return;
  Allocator<Word>().deallocate(const_cast<Word*>(row.words().data()), row.words().size());
}

}  // namespace

SortedKey RowOrder::key_of(Row row) const {
  using Limits = std::numeric_limits<std::int64_t>;
  if (key_.empty()) return {0, row};
  const SortColumn& first = key_.front();
  const Value value = row[first.column];
  if (value.is_null()) return {first.nulls_first ? Limits::min() : Limits::max(), row};
  const std::int64_t prefix = first.ordering ? first.ordering->abbreviate(value) : value.integer();
  return {first.descending ? ~prefix : prefix, row};
}

int RowOrder::compare_different(Row left, Row right) const {
  const int order = compare_rows(key_, left, right);
  if (order != 0 || peers_ == Peers::merged) return order;
  return left < right ? -1 : 1;
}

/// One change of weight. Full nodes are split on the way down, and nothing is modified between an
/// allocation or comparison and its use, so the tree stays whole if either throws.
class SortedRows::Update {
 public:
  Update(const RowOrder& order, SortedKey key, Weight weight)
      : order_(order), key_(key), weight_(weight) {}

  Weight run(Node*& root) {
    if (root == nullptr) return plant(root);
    if (root->size == kNodeSlots) {
      Node* parent = allocate<Branch>(kNodeSlots);
      insert(*parent, 0, branch_to(root));
      root = parent;
    }
    apply(root);
    while (root != nullptr && root->size <= (root->is_leaf ? 0 : 1)) {
      release(std::exchange(root, root->size == 0 ? nullptr : slots<Branch>(*root)[0].child));
    }
    return total_;
  }

 private:
  template <class Slot>
  static Node* allocate(std::size_t capacity) {
    void* memory = Allocator<std::byte>().allocate(sizeof(Node) + capacity * sizeof(Slot));
    return new (memory) Node{0, static_cast<std::uint16_t>(capacity), std::is_same_v<Slot, Entry>};
  }

  template <class Slot>
  static void insert(Node& node, std::size_t index, const Slot& slot) {
    ++node.size;
    const std::span<Slot> all = slots<Slot>(node);
    std::copy_backward(all.begin() + index, all.end() - 1, all.end());
    all[index] = slot;
  }

  template <class Slot>
  static void erase(Node& node, std::size_t index) {
    const std::span<Slot> all = slots<Slot>(node);
    std::copy(all.begin() + index + 1, all.end(), all.begin() + index);
    --node.size;
  }

  /// Appends to `target` the slots of `source` from `first` on.
  static void move_slots(Node& source, std::size_t first, Node& target) {
    const std::size_t width = source.is_leaf ? sizeof(Entry) : sizeof(Branch);
    const std::size_t count = source.size - first;
    std::memcpy(reinterpret_cast<char*>(&target + 1) + target.size * width,
                reinterpret_cast<char*>(&source + 1) + first * width, count * width);
    target.size += count;
    source.size = first;
  }

  static SortedKey key_at(const Node& node, std::size_t index) {
    return node.is_leaf ? slots<Entry>(node)[index].key : slots<Branch>(node)[index].key;
  }
  static Branch branch_to(Node* child) { return {key_at(*child, 0), totals(*child), child}; }

  Weight plant(Node*& root) {
    Node* leaf = allocate<Entry>(1);
    try {
      insert_entry(leaf, 0);
    } catch (...) {
      release(leaf);
      throw;
    }
    root = leaf;
    return total_;
  }

  void apply(Node*& node) {
    if (node->is_leaf) {
      apply_to_leaf(node);
    } else {
      apply_below(*node);
    }
  }

  /// How many slots have a key that is not after ours.
  template <class Slot>
  std::size_t upper_bound(const Node& node) const {
    const std::span<Slot> all = slots<Slot>(node);
    // Counting has no branch to mispredict, and lets the processor fetch the whole node at once.
    std::size_t low = 0;
    for (const Slot& slot : all) low += static_cast<std::size_t>(slot.key.prefix < key_.prefix);
    std::size_t high = low;
    while (high < all.size() && all[high].key.prefix == key_.prefix) ++high;
    const auto not_after = [&](const Slot& slot) { return order_.compare(slot.key, key_) <= 0; };
    return std::partition_point(all.begin() + low, all.begin() + high, not_after) - all.begin();
  }

  void apply_to_leaf(Node*& leaf) {
    const std::size_t after = upper_bound<Entry>(*leaf);
    if (after == 0 || order_.compare(key_at(*leaf, after - 1), key_) != 0) {
      insert_entry(leaf, after);
      return;
    }
    Entry& entry = slots<Entry>(*leaf)[after - 1];
    total_ = entry.weight += weight_;
    if (total_ != 0) return;
    free_row(entry.key.row);
    erase<Entry>(*leaf, after - 1);
    entries_added_ = -1;
  }

  void insert_entry(Node*& leaf, std::size_t index) {
    if (leaf->size == leaf->capacity) {
      Node* larger = allocate<Entry>(std::size_t{2} * leaf->capacity);
      move_slots(*leaf, 0, *larger);
      release(std::exchange(leaf, larger));
    }
    insert(*leaf, index, Entry{{key_.prefix, copy_row(key_.row)}, weight_});
    total_ = weight_;
    entries_added_ = 1;
  }

  void apply_below(Node& parent) {
    std::size_t index = std::max<std::size_t>(upper_bound<Branch>(parent), 1) - 1;
    if (slots<Branch>(parent)[index].child->size == kNodeSlots) {
      split(parent, index);
      if (order_.compare(key_at(parent, index + 1), key_) <= 0) ++index;
    }
    Branch& branch = slots<Branch>(parent)[index];
    apply(branch.child);
    branch.totals.position += weight_;
    branch.totals.index += entries_added_;
    if (branch.child->size == 0) {
      release(branch.child);
      erase<Branch>(parent, index);
      return;
    }
    branch.key = key_at(*branch.child, 0);
    if (entries_added_ < 0 && parent.size > 1) merge(parent, index == 0 ? 0 : index - 1);
  }

  void split(Node& parent, std::size_t index) {
    Node* left = slots<Branch>(parent)[index].child;
    // Rows that arrive in order leave nearly full nodes behind them.
    const bool appending =
        index + 1 == parent.size && order_.compare(key_at(*left, kNodeSlots - 1), key_) < 0;
    Node* right = left->is_leaf ? allocate<Entry>(kNodeSlots) : allocate<Branch>(kNodeSlots);
    move_slots(*left, appending ? kNodeSlots - 2 : kNodeSlots / 2, *right);
    slots<Branch>(parent)[index] = branch_to(left);
    insert(parent, index + 1, branch_to(right));
  }

  static void merge(Node& parent, std::size_t index) {
    Node* left = slots<Branch>(parent)[index].child;
    Node* right = slots<Branch>(parent)[index + 1].child;
    if (std::size_t{left->size} + right->size > kMergedSlots) return;
    move_slots(*right, 0, *left);
    release(right);
    erase<Branch>(parent, index + 1);
    slots<Branch>(parent)[index] = branch_to(left);
  }

  const RowOrder& order_;
  SortedKey key_;
  Weight weight_;
  Weight total_ = 0;
  int entries_added_ = 0;
};

Weight SortedRows::add(const RowOrder& order, SortedKey key, Weight weight) {
  return Update(order, key, weight).run(root_);
}

Weight SortedRows::add(std::int64_t number, Weight weight) {
  static const RowOrder by_prefix;
  return add(by_prefix, {number, Row()}, weight);
}

SortedRows::Rank SortedRows::totals(const Node& node) {
  Rank rank;
  if (node.is_leaf) {
    for (const Entry& entry : slots<Entry>(node)) pass(rank, entry);
  } else {
    for (const Branch& branch : slots<Branch>(node)) pass(rank, branch);
  }
  return rank;
}

void SortedRows::release(Node* node) noexcept {
  const std::size_t width = node->is_leaf ? sizeof(Entry) : sizeof(Branch);
  Allocator<std::byte>().deallocate(reinterpret_cast<std::byte*>(node),
                                    sizeof(Node) + node->capacity * width);
}

void SortedRows::destroy(Node* node) noexcept {
  if (node->is_leaf) {
    for (const Entry& entry : slots<Entry>(*node)) free_row(entry.key.row);
  } else {
    for (const Branch& branch : slots<Branch>(*node)) destroy(branch.child);
  }
  release(node);
}

const SortedRows::Entry& SortedRows::front() const {
  const Node* node = root_;
  while (!node->is_leaf) node = slots<Branch>(*node).front().child;
  return slots<Entry>(*node).front();
}

const SortedRows::Entry& SortedRows::back() const {
  const Node* node = root_;
  while (!node->is_leaf) node = slots<Branch>(*node).back().child;
  return slots<Entry>(*node).back();
}

SortedRows::LeafAt SortedRows::descend(std::int64_t Rank::*measure, std::int64_t target) const {
  if (root_ == nullptr || target < 0) throw std::out_of_range("no row at this position");
  LeafAt at{root_, {}};
  while (!at.leaf->is_leaf) {
    const std::span<Branch> branches = slots<Branch>(*at.leaf);
    const Branch* branch = branches.data();
    while (branch != &branches.back() && at.start.*measure + branch->totals.*measure <= target) {
      pass(at.start, *branch++);
    }
    at.leaf = branch->child;
  }
  return at;
}

SortedRows::Found SortedRows::locate(std::int64_t Rank::*measure, std::int64_t target) const {
  auto [leaf, rank] = descend(measure, target);
  for (const Entry& entry : slots<Entry>(*leaf)) {
    const Rank start = rank;
    pass(rank, entry);
    if (rank.*measure > target) return {entry, start};
  }
  throw std::out_of_range("no row at this position");
}

SortedRows::Found SortedRows::at_position(Weight position) const {
  return locate(&Rank::position, position);
}

SortedRows::Found SortedRows::at_index(std::int64_t index) const {
  return locate(&Rank::index, index);
}

Span SortedRows::find(const RowOrder& order, SortedKey key) const {
  return {
      partition_point([&](SortedKey other) { return order.compare(other, key) < 0; }).position,
      partition_point([&](SortedKey other) { return order.compare(other, key) <= 0; }).position};
}

Span SortedRows::peers(const RowOrder& order, SortedKey key) const {
  const auto before = [&](SortedKey other) { return order.compare_keys(other, key) < 0; };
  const auto not_after = [&](SortedKey other) { return order.compare_keys(other, key) <= 0; };
  return {partition_point(before).position, partition_point(not_after).position};
}

void SortedRows::Reader::seek(Weight position) {
  if (position < leaf_.begin || position >= leaf_.end) {
    const auto [leaf, start] = rows_->descend(&Rank::position, position);
    leaf_ = {start.position, start.position + totals(*leaf).position};
    if (position >= leaf_.end) throw std::out_of_range("no row at this position");
    entry_ = slots<Entry>(*leaf).data();
    run_ = {start.position, start.position + entry_->weight};
  }
  while (position >= run_.end) run_ = {run_.end, run_.end + (++entry_)->weight};
  while (position < run_.begin) run_ = {run_.begin - (--entry_)->weight, run_.begin};
}

}  // namespace live_views::engine
