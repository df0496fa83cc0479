#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include "engine/delta.hpp"
#include "engine/groups/sorted_rows.hpp"

namespace live_views::engine {

/// The head of a group's one allocation. Its owner's state follows, then the row that made it.
struct Group {
  /// The total weight of its members.
  Weight members;
  Word hash : 62;
  bool touched : 1;
  /// It is counted as a data error, and has no output.
  bool failed : 1;

  void* state() { return this + 1; }
  const void* state() const { return this + 1; }
};

/// Finds a row's group by SQL equality, and knows which exact values its members show.
///
/// A group's label is its key, followed by any columns that depend on the key. Members can have
/// different labels, as with 1.0 and 1.00; the least of those still present represents the group.
class GroupTable {
 public:
  /// `key` gives the equality of each leading column of a label. State starts as zero bytes, and
  /// whoever puts objects there destroys them.
  GroupTable(const GroupKey& key, std::size_t label_columns, std::size_t state_bytes);
  GroupTable(const GroupTable&) = delete;
  GroupTable& operator=(const GroupTable&) = delete;
  ~GroupTable();

  struct Lookup {
    Group& group;
    bool is_new;
  };

  /// `label` says where the label's columns are in `row`.
  Lookup find_or_create(Row row, const Columns& label) {
    const Probe probe{row, label.data(), hash(row, label)};
    const auto found = groups_.find(probe);
    if (found != groups_.end()) return {**found, false};
    return {create(builder_.project(row, label), probe.hash), true};
  }

  /// A hint that the groups of at most `kRowsPrepared` rows will be wanted next.
  void prefetch(std::span<const Row> rows, const Columns& label) const;

  void add_member(Group& group, Row row, const Columns& label, Weight weight) {
    if (labels_vary_) count_label(group, row, label, weight);
    group.members += weight;
  }

  /// The group must have members, and none of negative weight.
  Row label_of(const Group& group) const;
  void erase(Group& group);

  auto begin() const { return groups_.begin(); }
  auto end() const { return groups_.end(); }

 private:
  struct Probe {
    Row row;
    const std::size_t* columns;
    Word hash;
  };
  /// Finds a group that may have this hash, without visiting it.
  struct Guess {
    Word hash;
  };
  struct Hash {
    using is_transparent = void;
    std::size_t operator()(const Group* group) const { return group->hash; }
    std::size_t operator()(const Probe& probe) const { return probe.hash; }
    std::size_t operator()(Guess guess) const { return guess.hash; }
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(const Group* left, const Group* right) const { return left == right; }
    bool operator()(const Probe& probe, const Group* group) const {
      return table->matches(probe, *group);
    }
    bool operator()(Guess /*guess*/, const Group* /*group*/) const { return true; }
    const GroupTable* table;
  };

  Word hash(Row row, const Columns& label) const {
    Word hash = 0;
    for (std::size_t index = 0; index < key_.size(); ++index) {
      const Value value = row[label[index]];
      const Equivalence* equivalence = key_[index].equivalence.get();
      if (equivalence != nullptr && !value.is_null()) {
        hash = mix_hash(hash, equivalence->hash(value));
      } else {
        hash = mix_hash(hash, value.kind() == Value::Kind::bytes ? value.hash() : value.word());
      }
    }
    return hash >> 2;
  }

  bool matches(const Probe& probe, const Group& group) const {
    if (probe.hash != group.hash) return false;
    const Row stored = first_label(group);
    for (std::size_t index = 0; index < key_.size(); ++index) {
      if (!key_[index].equal(probe.row[probe.columns[index]], stored[index])) return false;
    }
    return true;
  }

  Row first_label(const Group& group) const {
    return Row(reinterpret_cast<const Word*>(&group) + label_offset_);
  }
  /// Counts the members whose label is not the first. Exists only if labels can vary.
  SortedRows& other_labels(const Group& group) const {
    return *reinterpret_cast<SortedRows*>(reinterpret_cast<Word*>(const_cast<Group*>(&group)) +
                                          label_offset_ - 1);
  }
  void count_label(Group& group, Row row, const Columns& label, Weight weight);
  Group& create(Row label, Word hash);
  void release(Group* group) const noexcept;

  GroupKey key_;
  bool labels_vary_;
  std::size_t label_offset_;
  boost::unordered_flat_set<Group*, Hash, Equal, Allocator<Group*>> groups_;
  RowBuilder builder_;
};

/// Where the key's columns are.
Columns columns_of(const GroupKey& key);

/// A list of what a step has touched. In a load that is every group, so it counts against the
/// limit.
template <class T>
using TouchedList = std::vector<T, Allocator<T, Pool::scratch>>;

/// Empties a list that is kept between steps, and frees it if it grew large.
template <class T>
void recycle(TouchedList<T>& list) {
  constexpr std::size_t kKeptItems = 1024;
  if (list.capacity() > kKeptItems) list = TouchedList<T>();
  list.clear();
}

}  // namespace live_views::engine
