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
  Word* kept = buffer_.data();
  for (const Word* next = kept; next != buffer_.data() + used_;) {
    const std::size_t length = 1 + Row(&next[1]).words().size();
    if (*next == 0) {
      --size_;
    } else {
      std::memmove(kept, next, length * sizeof(Word));
      kept += length;
    }
    next += length;
  }
  used_ = kept - buffer_.data();
}

void consolidate_if_mixed(Delta& changes) {
  bool adds = false;
  bool removes = false;
  for (const Change change : changes) (change.weight > 0 ? adds : removes) = true;
  if (adds && removes) changes.consolidate();
}

void Delta::clear() {
  constexpr std::size_t kKeptWords = std::size_t{8} * 1024;
  if (buffer_.capacity() > kKeptWords) buffer_ = {};
  used_ = 0;
  size_ = 0;
}

}  // namespace live_views::engine
