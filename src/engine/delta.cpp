#include "engine/delta.hpp"

#include <boost/unordered/unordered_flat_set.hpp>

#include "engine/row_map.hpp"

namespace live_views::engine {

void Delta::consolidate() {
  if (size_ < 2) return;
  // Each row's total gathers at its first place, so that rows stay in their order.
  boost::unordered_flat_set<Row, ExactHash, ExactEqual, Allocator<Row, Pool::scratch>> firsts(
      size_);
  const auto weight_of = [](Row row) -> Word& { return const_cast<Word*>(row.words().data())[-1]; };
  for (const Change change : *this) {
    poll_interrupts();
    const auto [first, is_new] = firsts.insert(change.row);
    if (!is_new) weight_of(*first) += std::exchange(weight_of(change.row), 0);
  }
  if (firsts.size() == size_) return;
  auto kept = words_.begin();
  for (auto next = words_.begin(); next != words_.end();) {
    const std::size_t length = 1 + Row(&next[1]).words().size();
    if (*next == 0) {
      --size_;
    } else {
      std::memmove(&*kept, &*next, length * sizeof(Word));
      kept += length;
    }
    next += length;
  }
  words_.erase(kept, words_.end());
}

void Delta::clear() {
  constexpr std::size_t kKeptWords = std::size_t{8} * 1024;
  if (words_.capacity() > kKeptWords) words_ = decltype(words_)();
  words_.clear();
  size_ = 0;
}

}  // namespace live_views::engine
