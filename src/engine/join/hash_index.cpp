#include "engine/join/key_table.hpp"
#include "engine/join/row_index.hpp"

namespace live_views::engine {
namespace {

struct NoLinks {};
using PlainNode = RowNode<NoLinks>;

/// The rows of a key that has many, each found by its own hash.
class RowSet : public Metered {
 public:
  RowSet() = default;
  RowSet(const RowSet&) = delete;
  RowSet& operator=(const RowSet&) = delete;
  ~RowSet() {
    for (const Member& member : members_) PlainNode::destroy(member.node);
  }

  void add(Row row, Weight weight) {
    const WholeRow whole(row);
    const auto found = members_.find(whole);
    if (found == members_.end()) {
      any_ = insert_node<PlainNode>(members_, whole.hash, row, weight);
      return;
    }
    PlainNode* node = found->node;
    if ((node->weight += weight) != 0) return;
    members_.erase(found);
    if (node == any_) any_ = members_.empty() ? nullptr : members_.begin()->node;
    PlainNode::destroy(node);
    shrink_if_sparse(members_);
  }

  Weight weight_of(Row row) const {
    const auto found = members_.find(WholeRow(row));
    return found == members_.end() ? 0 : found->node->weight;
  }

  void list(Matches& matches) const {
    for (const Member& member : members_)
      matches.push_back({member.node->row(), member.node->weight});
  }

  void prefetch(HashOnly row) const {
    if (const auto found = members_.find(row); found != members_.end())
      __builtin_prefetch(found->node);
  }

  std::size_t size() const { return members_.size(); }
  bool empty() const { return any_ == nullptr; }
  Row any_row() const { return any_->row(); }

 private:
  struct [[gnu::packed]] Member {
    PlainNode* node;
    std::uint32_t hash;
  };
  struct WholeRow {
    explicit WholeRow(Row whole) : row(whole), hash(static_cast<std::uint32_t>(whole.hash())) {}

    Row row;
    std::uint32_t hash;
  };
  struct Rules {
    using is_transparent = void;

    std::size_t operator()(const auto& key) const { return key.hash + salt; }
    bool operator()(WholeRow key, Member member) const {
      return key.hash == member.hash && key.row == member.node->row();
    }
    bool operator()(HashOnly key, Member member) const { return key.hash == member.hash; }
    bool operator()(Member left, Member right) const { return left.node == right.node; }

    /// Rows often come in the order of another set. Were that also this one's, arrivals would
    /// cluster, and each departure would search the emptied front for `any_`.
    std::size_t salt = next_salt += 0x9e3779b97f4a7c15;
    static inline std::size_t next_salt = 0;
  };

  const PlainNode* any_ = nullptr;
  boost::unordered_flat_set<Member, Rules, Rules, Allocator<Member>> members_;
};

/// The rows of a key. A few lie one after another in a block of just their size, which is searched.
/// Once there are more, they are a `RowSet`.
struct Bucket {
  mutable void* node;
  std::uint32_t hash;
  /// The size of the block, and zero for a set.
  mutable std::uint32_t words;

  RowSet* row_set() const { return words == 0 ? static_cast<RowSet*>(node) : nullptr; }
  Word* block() const { return static_cast<Word*>(node); }
  PlainNode& at(std::size_t offset) const {
    return *reinterpret_cast<PlainNode*>(block() + offset);
  }
  Row row() const { return words == 0 ? row_set()->any_row() : at(0).row(); }

  void release() const {
    if (words == 0) return delete row_set();
    Allocator<Word>().deallocate(block(), words);
  }
  void replace(void* other, std::size_t other_words) const {
    release();
    node = other;
    words = static_cast<std::uint32_t>(other_words);
  }

  struct Search {
    /// That of the block's end if the row is not there.
    std::size_t offset = 0;
    std::size_t rows_before = 0;
  };
  Search search(Row row) const {
    Search found;
    for (; found.offset < words && at(found.offset).row() != row; ++found.rows_before) {
      found.offset += at(found.offset).words();
    }
    return found;
  }
};

/// State: a row, its weight, and 16 bytes for each key. In a set, 12 more for each row.
class HashIndex final : public RowIndex {
 public:
  explicit HashIndex(IndexSpec spec) : spec_(std::move(spec)), key_(spec_.key_columns()) {}

  ~HashIndex() override {
    for (const Bucket& bucket : buckets_) bucket.release();
  }

  void add(Row row, Weight weight) override {
    if (!spec_.can_match(row)) return;
    const KeyView key(row, key_);
    const auto found = buckets_.find(key);
    if (found == buckets_.end()) return add_bucket(key, weight);
    if (add_to(*found, row, weight)) return;
    found->release();
    buckets_.erase(found);
    shrink_if_sparse(buckets_);
  }

  Weight weight_of(Row row) const override {
    const auto bucket = buckets_.find(KeyView(row, key_));
    if (bucket == buckets_.end()) return 0;
    if (const RowSet* set = bucket->row_set()) return set->weight_of(row);
    const std::size_t offset = bucket->search(row).offset;
    return offset == bucket->words ? 0 : bucket->at(offset).weight;
  }

  bool empty() const override { return buckets_.empty(); }

  void find(Row row, const Probe& probe, Matches& matches) const override {
    const auto bucket = buckets_.find(KeyView(row, probe.key));
    if (bucket == buckets_.end()) return;
    if (const RowSet* set = bucket->row_set()) return set->list(matches);
    for (std::size_t offset = 0; offset < bucket->words; offset += bucket->at(offset).words()) {
      matches.push_back({bucket->at(offset).row(), bucket->at(offset).weight});
    }
  }

  void prefetch(std::span<const Row> rows, const Columns& key) const override {
    constexpr std::size_t kWordsInLine = 8;
    prefetch_keys(buckets_, rows, key, [](const Bucket& bucket) {
      const std::size_t last = std::clamp<std::size_t>(bucket.words, 1, 6 * kWordsInLine) - 1;
      for (std::size_t offset = 0; offset < last; offset += kWordsInLine) {
        __builtin_prefetch(bucket.block() + offset);
      }
      __builtin_prefetch(bucket.block() + last);
    });
    if (has_large_set_ && key == key_) prefetch_members(rows);
  }

 private:
  /// Each change copies the block.
  static constexpr std::size_t kMostRowsInBlock = 16;
  static constexpr std::size_t kMostWordsInBlock = 256;
  static constexpr std::size_t kCachedMembers = 4096;

  /// For rows that may be about to leave.
  void prefetch_members(std::span<const Row> rows) const {
    std::array<std::pair<const RowSet*, HashOnly>, kRowsPrepared> members{};
    std::size_t count = 0;
    for (const Row row : rows) {
      const auto bucket = buckets_.find(HashOnly{KeyView(row, key_).hash});
      if (bucket == buckets_.end() || bucket->row_set() == nullptr) continue;
      members[count++] = {bucket->row_set(), {static_cast<std::uint32_t>(row.hash())}};
    }
    for (const auto& [set, hash] : std::span(members).first(count)) set->prefetch(hash);
  }

  void add_bucket(const KeyView& key, Weight weight) {
    std::unique_ptr<PlainNode, decltype(&PlainNode::destroy)> node(
        PlainNode::create(key.row, weight), &PlainNode::destroy);
    buckets_.insert({node.get(), key.hash, static_cast<std::uint32_t>(node->words())});
    std::ignore = node.release();
  }

  /// Returns false if the bucket has lost its last row.
  bool add_to(const Bucket& bucket, Row row, Weight weight) {
    if (RowSet* set = bucket.row_set()) {
      set->add(row, weight);
      has_large_set_ = has_large_set_ || (weight < 0 && set->size() > kCachedMembers);
      return !set->empty();
    }
    const auto [offset, rows_before] = bucket.search(row);
    const std::size_t size = PlainNode::words(row);
    if (offset < bucket.words) {
      if ((bucket.at(offset).weight += weight) != 0) return true;
      if (size == bucket.words) return false;
      Word* smaller = Allocator<Word>().allocate(bucket.words - size);
      std::copy(bucket.block() + offset + size, bucket.block() + bucket.words,
                std::copy_n(bucket.block(), offset, smaller));
      bucket.replace(smaller, bucket.words - size);
    } else if (rows_before < kMostRowsInBlock && offset + size <= kMostWordsInBlock) {
      Word* larger = Allocator<Word>().allocate(offset + size);
      PlainNode::place(std::copy_n(bucket.block(), offset, larger), row, weight);
      bucket.replace(larger, offset + size);
    } else {
      auto set = std::make_unique<RowSet>();
      for (std::size_t next = 0; next < offset; next += bucket.at(next).words()) {
        set->add(bucket.at(next).row(), bucket.at(next).weight);
      }
      set->add(row, weight);
      bucket.replace(set.release(), 0);
    }
    return true;
  }

  IndexSpec spec_;
  Columns key_;
  /// A row has left a set that is too large for the processor's cache.
  bool has_large_set_ = false;
  KeyTable<Bucket> buckets_{0, {&key_}, {&key_}};
};

}  // namespace

std::unique_ptr<RowIndex> make_hash_index(IndexSpec spec) {
  return std::make_unique<HashIndex>(std::move(spec));
}

}  // namespace live_views::engine
