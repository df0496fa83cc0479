#include <array>
#include <optional>

#include "engine/join/key_table.hpp"
#include "engine/join/row_index.hpp"

namespace live_views::engine {
namespace {

struct TreeLinks {
  std::array<RowNode<TreeLinks>*, 2> children{};
  /// The node of this subtree that is most likely to pass the second bound. Null in a leaf.
  RowNode<TreeLinks>* best = nullptr;
  Word priority = 0;
};
using TreeNode = RowNode<TreeLinks>;

/// A probe's value for each bound that it sets.
using Limits = std::array<std::optional<Value>, 2>;

/// A treap for each key, ordered by the first bound's column. Where the second bound is on another
/// column it is also an interval tree, which skips subtrees whose best value fails that bound.
class RangeIndex final : public RowIndex {
 public:
  explicit RangeIndex(IndexSpec spec)
      : spec_(std::move(spec)),
        key_(spec_.key_columns()),
        two_columns_(spec_.bounds.size() == 2 &&
                     (first().column != second().column || first().order != second().order)) {}

  ~RangeIndex() override {
    for (const KeyEntry<TreeNode> root : roots_) destroy(root.node);
  }

  void add(Row row, Weight weight) override {
    if (!spec_.can_match(row)) return;
    const KeyView key(row, key_);
    const auto root = roots_.find(key);
    if (root == roots_.end()) {
      insert_node<TreeNode>(roots_, key.hash, row, weight)->priority = row.hash();
      return;
    }
    add(root->node, row, weight);
    if (root->node != nullptr) return;
    roots_.erase(root);
    shrink_if_sparse(roots_);
  }

  Weight weight_of(Row row) const override {
    const auto root = roots_.find(KeyView(row, key_));
    if (root == roots_.end() || !spec_.can_match(row)) return 0;
    const TreeNode* node = root->node;
    while (node != nullptr && node->row() != row) node = node->children[side_of(row, *node)];
    return node == nullptr ? 0 : node->weight;
  }

  bool empty() const override { return roots_.empty(); }

  void find(Row row, const Probe& probe, Matches& matches) const override {
    Limits limits;
    for (std::size_t index = 0; index < probe.bounds.size(); ++index) {
      if (probe.bounds[index] == Probe::kUnbounded) continue;
      if (row[probe.bounds[index]].is_null()) return;
      limits[index] = row[probe.bounds[index]];
    }
    const auto root = roots_.find(KeyView(row, probe.key));
    if (root != roots_.end()) collect(root->node, limits, matches);
  }

  void prefetch(std::span<const Row> rows, const Columns& key) const override {
    prefetch_keys(roots_, rows, key,
                  [](KeyEntry<TreeNode> root) { __builtin_prefetch(root.node); });
  }

 private:
  const Bound& first() const { return spec_.bounds.front(); }
  const Bound& second() const { return spec_.bounds.back(); }

  static void destroy(TreeNode* node) {
    if (node == nullptr) return;
    for (TreeNode* child : node->children) destroy(child);
    TreeNode::destroy(node);
  }

  std::size_t side_of(Row row, const TreeNode& node) const {
    const std::size_t column = first().column;
    const int order = compare_values(first().order, row[column], node.row()[column]);
    return (order == 0 ? node.row() < row : order > 0) ? 1 : 0;
  }

  void add(TreeNode*& node, Row row, Weight weight) {
    if (node == nullptr) {
      node = TreeNode::create(row, weight);
      node->priority = row.hash();
    } else if (node->row() == row) {
      if ((node->weight += weight) == 0) remove(node);
    } else {
      const std::size_t side = side_of(row, *node);
      add(node->children[side], row, weight);
      const TreeNode* child = node->children[side];
      if (child != nullptr && child->priority > node->priority) {
        lift(node, side);
        refresh(*node->children[1 - side]);
      }
      refresh(*node);
    }
  }

  void remove(TreeNode*& node) {
    const auto [left, right] = node->children;
    if (left == nullptr || right == nullptr) {
      TreeNode::destroy(std::exchange(node, left == nullptr ? right : left));
      return;
    }
    const std::size_t side = right->priority > left->priority ? 1 : 0;
    lift(node, side);
    remove(node->children[1 - side]);
    refresh(*node);
  }

  /// Rotates a child into its parent's place.
  static void lift(TreeNode*& node, std::size_t side) {
    TreeNode* child = node->children[side];
    node->children[side] = std::exchange(child->children[1 - side], node);
    node = child;
  }

  static TreeNode* best_of(TreeNode* node) { return node->best == nullptr ? node : node->best; }

  void refresh(TreeNode& node) const {
    if (!two_columns_) return;
    const Bound& bound = second();
    node.best = &node;
    for (TreeNode* child : node.children) {
      if (child == nullptr) continue;
      const int order = compare_values(bound.order, best_of(child)->row()[bound.column],
                                       node.best->row()[bound.column]);
      if (bound.above ? order > 0 : order < 0) node.best = best_of(child);
    }
  }

  static bool passes(const TreeNode& node, const Bound& bound, const std::optional<Value>& limit) {
    if (!limit) return true;
    const int order = compare_values(bound.against_probe, node.row()[bound.column], *limit);
    return order == 0 ? !bound.strict : (order > 0) == bound.above;
  }

  void collect(TreeNode* node, Limits limits, Matches& matches) const {
    if (node == nullptr) return;
    poll_interrupts();
    if (two_columns_ && !passes(*best_of(node), second(), limits[1])) return;
    const std::array<bool, 2> passed{passes(*node, first(), limits[0]),
                                     passes(*node, second(), limits[1])};
    if (passed[0] && passed[1]) matches.push_back({node->row(), node->weight});
    for (std::size_t side = 0; side < 2; ++side) {
      // A bound on the tree's own column is settled for one of the two subtrees.
      Limits open = limits;
      bool reachable = true;
      for (std::size_t index = 0; index < (two_columns_ ? 1 : spec_.bounds.size()); ++index) {
        const bool safer_side = spec_.bounds[index].above == (side == 1);
        if (passed[index] && safer_side) open[index].reset();
        reachable = reachable && (passed[index] || safer_side);
      }
      if (reachable) collect(node->children[side], open, matches);
    }
  }

  IndexSpec spec_;
  Columns key_;
  bool two_columns_;
  KeyTable<KeyEntry<TreeNode>> roots_{0, {&key_}, {&key_}};
};

}  // namespace

std::unique_ptr<RowIndex> make_range_index(IndexSpec spec) {
  return std::make_unique<RangeIndex>(std::move(spec));
}

}  // namespace live_views::engine
