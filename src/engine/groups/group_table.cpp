#include "engine/groups/group_table.hpp"

namespace live_views::engine {

static_assert(sizeof(Group) == 2 * sizeof(Word) && sizeof(SortedRows) == sizeof(Word));

GroupTable::GroupTable(const GroupKey& key, std::size_t label_columns, std::size_t state_bytes)
    : key_(key),
      labels_vary_(
          label_columns > key.size() ||
          std::ranges::any_of(key, [](auto& part) { return part.equivalence != nullptr; })),
      label_offset_(words_for(sizeof(Group) + state_bytes) + (labels_vary_ ? 1 : 0)),
      groups_(0, Hash(), Equal{this}) {}

GroupTable::~GroupTable() {
  for (Group* group : groups_) release(group);
}

void GroupTable::prefetch(std::span<const Row> rows, const Columns& label) const {
  constexpr std::size_t kCachedGroups = 8192;
  if (groups_.size() <= kCachedGroups) return;
  std::array<Guess, kRowsPrepared> guesses{};
  std::ranges::transform(rows, guesses.begin(), [&](Row row) { return Guess{hash(row, label)}; });
  for (const Guess guess : std::span(guesses).first(rows.size())) {
    const auto found = groups_.find(guess);
    if (found == groups_.end()) continue;
    __builtin_prefetch(*found);
    __builtin_prefetch(reinterpret_cast<const Word*>(*found) + label_offset_ + 1);
  }
}

Group& GroupTable::create(Row label, Word hash) {
  Word* words = Allocator<Word>().allocate(label_offset_ + label.words().size());
  std::fill_n(words, label_offset_, 0);
  std::ranges::copy(label.words(), words + label_offset_);
  auto* group = new (words) Group{0, hash, false, false};
  if (labels_vary_) new (&other_labels(*group)) SortedRows();
  try {
    groups_.insert(group);
  } catch (...) {
    release(group);
    throw;
  }
  return *group;
}

void GroupTable::release(Group* group) const noexcept {
  if (labels_vary_) other_labels(*group).~SortedRows();
  Allocator<Word>().deallocate(reinterpret_cast<Word*>(group),
                               label_offset_ + first_label(*group).words().size());
}

void GroupTable::erase(Group& group) {
  groups_.erase(&group);
  release(&group);
  // Shrinks once most groups are gone.
  constexpr std::size_t kSparse = 16;
  constexpr std::size_t kSmallTable = 1024;
  if (groups_.bucket_count() > std::max(kSmallTable, kSparse * groups_.size())) groups_.rehash(0);
}

void GroupTable::count_label(Group& group, Row row, const Columns& label, Weight weight) {
  const Row first = first_label(group);
  for (std::size_t index = 0; index < label.size(); ++index) {
    if (row[label[index]] == first[index]) continue;
    other_labels(group).add(RowOrder(), {0, builder_.project(row, label)}, weight);
    return;
  }
}

Row GroupTable::label_of(const Group& group) const {
  const Row first = first_label(group);
  if (!labels_vary_ || other_labels(group).empty()) return first;
  const SortedRows& others = other_labels(group);
  const Row other = others.front().key.row;
  return others.size() < group.members && first < other ? first : other;
}

Columns columns_of(const GroupKey& key) {
  Columns columns;
  for (const GroupColumn& part : key) columns.push_back(part.column);
  return columns;
}

}  // namespace live_views::engine
