#include "worker/store/row_locator.hpp"

#include "engine/interrupts.hpp"

namespace live_views::worker {

void RowLocator::add(std::span<const Write> rows, ItemPointerData Write::*place) {
  for (const Write& row : rows) {
    if ((row.*place).ip_posid == InvalidOffsetNumber) continue;
    if (!first_.try_emplace(row.hash, row.*place).second) others_[row.hash].push_back(row.*place);
  }
}

void RowLocator::take(std::span<Write> rows,
                      const std::function<bool(engine::Row, ItemPointerData)>& is_at) {
  for (Write& row : rows) {
    const auto first = first_.find(row.hash);
    if (first == first_.end()) throw std::logic_error("a row that leaves a live view is not in it");
    const auto others = others_.empty() ? others_.end() : others_.find(row.hash);
    if (others == others_.end()) {
      row.old_place = first->second;
      first_.erase(first);
      continue;
    }
    engine::poll_interrupts();
    auto& places = others->second;
    const auto found = std::find_if(places.rbegin(), places.rend(),
                                    [&](ItemPointerData place) { return is_at(row.row, place); });
    row.old_place = std::exchange(found == places.rend() ? first->second : *found, places.back());
    places.pop_back();
    if (places.empty()) others_.erase(others);
  }
}

int64 RowLocator::bytes() const {
  const auto bytes_of = [](const auto& map) {
    return map.empty() ? 0 : map.bucket_count() * (sizeof(*map.begin()) + 1);
  };
  return static_cast<int64>(bytes_of(first_) + bytes_of(others_));
}

}  // namespace live_views::worker
