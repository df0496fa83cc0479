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

/// Both the hash and the equality of whole rows.
struct RowRules {
  using is_transparent = void;
  using is_avalanching = void;

  static Row row(Entry entry) { return entry.node->row(); }
  static Row row(Row row) { return row; }
  std::size_t operator()(auto key) const { return row(key).hash(); }
  bool operator()(auto left, auto right) const { return row(left) == row(right); }
};

/// The rows of a key form a chain. Its head is found by key and the others by their whole row, so
/// each row is in exactly one table.
class HashIndex final : public RowIndex {
 public:
  explicit HashIndex(IndexSpec spec) : spec_(std::move(spec)), key_(spec_.key_columns()) {}

  ~HashIndex() override {
    for (const Entry head : heads_) ChainNode::destroy(head.node);
    for (const Entry follower : followers_) ChainNode::destroy(follower.node);
  }

  void add(Row row, Weight weight) override {
    if (!spec_.can_match(row)) return;
    const auto head = heads_.find(KeyView{row, &key_});
    if (head == heads_.end()) {
      insert_node<ChainNode>(heads_, row, weight);
    } else if (head->node->row() != row) {
      add_follower(*head->node, row, weight);
    } else if ((head->node->weight += weight) == 0) {
      remove_head(head);
    }
  }

  Weight weight_of(Row row) const override {
    const auto head = heads_.find(KeyView{row, &key_});
    if (head == heads_.end()) return 0;
    if (head->node->row() == row) return head->node->weight;
    const auto follower = followers_.find(row);
    return follower == followers_.end() ? 0 : follower->node->weight;
  }

  bool empty() const override { return heads_.empty(); }

  void find(Row row, const Probe& probe, Matches& matches) const override {
    const auto head = heads_.find(KeyView{row, &probe.key});
    if (head == heads_.end()) return;
    for (const ChainNode* node = head->node; node != nullptr; node = node->next) {
      matches.push_back({node->row(), node->weight});
    }
  }

 private:
  void add_follower(ChainNode& head, Row row, Weight weight) {
    const auto found = followers_.find(row);
    if (found == followers_.end()) {
      ChainNode* node = insert_node<ChainNode>(followers_, row, weight);
      node->previous = &head;
      node->next = std::exchange(head.next, node);
      if (node->next != nullptr) node->next->previous = node;
      return;
    }
    ChainNode* node = found->node;
    if ((node->weight += weight) != 0) return;
    node->previous->next = node->next;
    if (node->next != nullptr) node->next->previous = node->previous;
    followers_.erase(found);
    ChainNode::destroy(node);
    shrink_if_sparse(followers_);
  }

  void remove_head(KeyTable<ChainNode>::const_iterator head) {
    ChainNode* node = head->node;
    if (node->next == nullptr) {
      heads_.erase(head);
    } else {
      followers_.erase(Entry{node->next});
      head->node = node->next;
    }
    ChainNode::destroy(node);
    shrink_if_sparse(heads_);
    shrink_if_sparse(followers_);
  }

  IndexSpec spec_;
  Columns key_;
  KeyTable<ChainNode> heads_{0, KeyRules<ChainNode>{&key_}, KeyRules<ChainNode>{&key_}};
  boost::unordered_flat_set<Entry, RowRules, RowRules, Allocator<Entry>> followers_;
};

}  // namespace

std::unique_ptr<RowIndex> make_hash_index(IndexSpec spec) {
  return std::make_unique<HashIndex>(std::move(spec));
}

}  // namespace live_views::engine
