#include "engine/delta.hpp"

#include "engine/row_map.hpp"

namespace live_views::engine {

void Delta::consolidate() {
  if (size_ < 2) return;
  boost::unordered_flat_map<Row, Weight, ExactHash, ExactEqual> totals(size_);
  for (const auto [row, weight] : *this) {
    poll_interrupts();
    totals[row] += weight;
  }
  if (totals.size() == size_) return;
  Delta netted;
  for (const auto& [row, weight] : totals) netted.append(row, weight);
  *this = std::move(netted);
}

void Delta::clear() {
  constexpr std::size_t kKeptWords = std::size_t{8} * 1024;
  if (words_.capacity() > kKeptWords) words_ = decltype(words_)();
  words_.clear();
  size_ = 0;
}

}  // namespace live_views::engine
