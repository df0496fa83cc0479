#include "engine/join/key_table.hpp"
#include "engine/join/row_index.hpp"

namespace live_views::engine {
namespace {

struct ChainLinks {
  RowNode<ChainLinks>* previous = nullptr;
  RowNode<ChainLinks>* next = nullptr;
};
using ChainNode = RowNode<ChainLinks>;
using Entry = KeyEntry<ChainNode>;

/// A whole row to look for.
struct WholeRow {
  explicit WholeRow(Row whole) : row(whole), hash(static_cast<std::uint32_t>(whole.hash())) {}

  Row row;
  std::uint32_t hash;
};

struct RowRules {
  using is_transparent = void;

  std::size_t operator()(const auto& key) const { return key.hash; }
  bool operator()(WholeRow key, Entry entry) const {
    return key.hash == entry.hash && key.row == entry.node->row();
  }
  bool operator()(Entry left, Entry right) const { return left.node == right.node; }
};

/// The rows of a key form a chain, whose head is found by key. A short chain is searched. Once one
/// has grown long, its nodes are also found by their whole row.
class HashIndex final : public RowIndex {
 public:
  explicit HashIndex(IndexSpec spec) : spec_(std::move(spec)), key_(spec_.key_columns()) {}

  ~HashIndex() override {
    for (const Entry& head : heads_) {
      while (head.node != nullptr) ChainNode::destroy(std::exchange(head.node, head.node->next));
    }
  }

  void add(Row row, Weight weight) override {
    if (!spec_.can_match(row)) return;
    const KeyView key(row, key_);
    const auto head = heads_.find(key);
    if (head == heads_.end()) {
      insert_node<ChainNode>(heads_, key.hash, row, weight);
      return;
    }
    const WholeRow whole(is_long(*head) ? row : Row());
    ChainNode* node = is_long(*head) ? look_up(whole) : search(*head, row);
    if (node == nullptr) {
      prepend(*head, ChainNode::create(row, weight), whole.hash);
    } else if ((node->weight += weight) == 0) {
      remove(head, node, whole.hash);
    }
  }

  Weight weight_of(Row row) const override {
    const auto head = heads_.find(KeyView(row, key_));
    if (head == heads_.end()) return 0;
    const ChainNode* node = is_long(*head) ? look_up(WholeRow(row)) : search(*head, row);
    return node == nullptr ? 0 : node->weight;
  }

  bool empty() const override { return heads_.empty(); }

  void find(Row row, const Probe& probe, Matches& matches) const override {
    const auto head = heads_.find(KeyView(row, probe.key));
    if (head == heads_.end()) return;
    for (const ChainNode* node = head->node; node != nullptr; node = node->next) {
      matches.push_back({node->row(), node->weight});
    }
  }

 private:
  /// An entry counts the nodes after the head, and stays at this number once it gets there.
  static constexpr std::uint32_t kLongChain = 8;

  static bool is_long(const Entry& head) { return head.count == kLongChain; }

  static ChainNode* search(const Entry& head, Row row) {
    ChainNode* node = head.node;
    while (node != nullptr && node->row() != row) node = node->next;
    return node;
  }

  ChainNode* look_up(WholeRow row) const {
    const auto found = in_long_chains_.find(row);
    return found == in_long_chains_.end() ? nullptr : found->node;
  }

  void prepend(const Entry& head, ChainNode* node, std::uint32_t hash) {
    node->next = std::exchange(head.node, node);
    node->next->previous = node;
    if (is_long(head)) {
      in_long_chains_.insert(Entry{node, hash});
    } else if (++head.count == kLongChain) {
      for (; node != nullptr; node = node->next)
        in_long_chains_.insert(Entry{node, WholeRow(node->row()).hash});
    }
  }

  void remove(KeyTable<ChainNode>::const_iterator head, ChainNode* node, std::uint32_t hash) {
    if (is_long(*head)) {
      in_long_chains_.erase(Entry{node, hash});
    } else {
      --head->count;
    }
    (node->previous == nullptr ? head->node : node->previous->next) = node->next;
    if (node->next != nullptr) node->next->previous = node->previous;
    ChainNode::destroy(node);
    if (head->node == nullptr) heads_.erase(head);
    shrink_if_sparse(heads_);
    shrink_if_sparse(in_long_chains_);
  }

  IndexSpec spec_;
  Columns key_;
  KeyTable<ChainNode> heads_{0, KeyRules<ChainNode>{&key_}, KeyRules<ChainNode>{&key_}};
  boost::unordered_flat_set<Entry, RowRules, RowRules, Allocator<Entry>> in_long_chains_;
};

}  // namespace

std::unique_ptr<RowIndex> make_hash_index(IndexSpec spec) {
  return std::make_unique<HashIndex>(std::move(spec));
}

}  // namespace live_views::engine
