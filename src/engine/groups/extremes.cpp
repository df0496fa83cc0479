#include "engine/groups/extremes.hpp"

namespace live_views::engine {
namespace {

constexpr std::int64_t kMostValuesSorted = 128;
constexpr std::size_t kShareAtEachEnd = 16;

}  // namespace

void MiddleValues::append(Row row, Weight weight) {
  const std::size_t size = 1 + row.words().size();
  Word* words = changes_.reserve(used_ + size, used_) + used_;
  words[0] = static_cast<Word>(weight);
  std::ranges::copy(row.words(), words + 1);
  used_ += size;
}

void MiddleValues::add(Row row, Weight weight) {
  append(row, weight);
  constexpr std::size_t kFewWords = 1024;
  if (used_ < std::max(kFewWords, 2 * used_when_netted_)) return;
  for (const Change change : take_netted()) append(change.row, change.weight);
  used_when_netted_ = used_;
}

Delta MiddleValues::take_netted() {
  Delta netted;
  const Delta::Iterator end(changes_.data() + used_);
  for (Delta::Iterator next(changes_.data()); next != end; ++next) {
    netted.append((*next).row, (*next).weight);
  }
  changes_ = {};
  used_ = 0;
  netted.consolidate();
  return netted;
}

bool MiddleValues::release_ends(const RowOrder& order, SortedRows& ends) {
  using Entry = SortedRows::Entry;
  const Delta netted = take_netted();
  std::vector<Entry, Allocator<Entry, Pool::scratch>> entries;
  entries.reserve(netted.size());
  for (const auto [row, weight] : netted) entries.push_back({order.key_of(row), weight});
  auto first = entries.end();
  auto last = entries.end();
  if (std::ssize(entries) > kMostValuesSorted / 2) {
    const auto precedes = [&](const Entry& left, const Entry& right) {
      poll_interrupts();
      return order.compare(left.key, right.key) < 0;
    };
    const auto share = static_cast<std::ptrdiff_t>(entries.size() / kShareAtEachEnd);
    first = entries.begin() + share;
    last = entries.end() - share;
    std::nth_element(entries.begin(), first - 1, entries.end(), precedes);
    std::nth_element(first, last, entries.end(), precedes);
    low_ = {first[-1].key.prefix, OwnedRow(first[-1].key.row)};
    high_ = {last->key.prefix, OwnedRow(last->key.row)};
  }
  for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
    poll_interrupts();
    if (entry >= first && entry < last) {
      append(entry->key.row, entry->weight);
    } else {
      ends.add(order, entry->key, entry->weight);
    }
  }
  used_when_netted_ = used_;
  return first != last;
}

bool MiddleValues::is_behind(const RowOrder& order, const SortedRows& ends, bool greatest) const {
  if (ends.empty()) return false;
  return greatest ? order.compare(ends.back().key, high_.key()) >= 0
                  : order.compare(ends.front().key, low_.key()) <= 0;
}

void Extremes::add(void* state, Row row, Weight weight) {
  const Value value = row[column_];
  if (value.is_null()) return;
  auto& [ends, middle] = of(state);
  const SortedKey key = order_.key_of(builder_.build(1, [&](auto& writer) { writer.add(value); }));
  if (middle && middle->holds(order_, key)) return middle->add(key.row, weight);
  const bool is_new = ends.add(order_, key, weight) == weight;
  if (middle || !is_new || ends.end().index <= kMostValuesSorted) return;
  auto all = std::make_unique<MiddleValues>();
  std::exchange(ends, {}).for_each(
      [&](const SortedRows::Entry& entry) { all->add(entry.key.row, entry.weight); });
  if (all->release_ends(order_, ends)) middle = std::move(all);
}

Value Extremes::extreme(void* state, bool greatest) const {
  auto& [ends, middle] = of(state);
  if (middle && !middle->is_behind(order_, ends, greatest) && !middle->release_ends(order_, ends)) {
    middle.reset();
  }
  if (ends.empty()) return Value::null();
  return (greatest ? ends.back() : ends.front()).key.row[0];
}

}  // namespace live_views::engine
