#include "worker/store/row_locator.hpp"

#include "engine/interrupts.hpp"

namespace live_views::worker {

void RowLocator::add(std::span<const Write> rows, ItemPointerData Write::*tid) {
  for (const Write& row : rows) {
    if ((row.*tid).ip_posid == InvalidOffsetNumber) continue;
    if (!first_.try_emplace(row.hash, row.*tid).second) others_[row.hash].push_back(row.*tid);
  }
}

void RowLocator::take(std::span<Write> rows,
                      const std::function<bool(engine::Row, ItemPointerData)>& is_at) {
  for (Write& row : rows) {
    const auto first = first_.find(row.hash);
    if (first == first_.end()) throw std::logic_error("a row that leaves a live view is not in it");
    const auto others = others_.empty() ? others_.end() : others_.find(row.hash);
    if (others == others_.end()) {
      row.old_tid = first->second;
      first_.erase(first);
      continue;
    }
    engine::poll_interrupts();
    auto& tids = others->second;
    const auto found = std::find_if(tids.rbegin(), tids.rend(),
                                    [&](ItemPointerData tid) { return is_at(row.row, tid); });
    row.old_tid = std::exchange(found == tids.rend() ? first->second : *found, tids.back());
    tids.pop_back();
    if (tids.empty()) others_.erase(others);
  }
}

int64 RowLocator::bytes() const {
  const auto bytes_of = [](const auto& map) {
    return map.empty() ? 0 : map.bucket_count() * (sizeof(*map.begin()) + 1);
  };
  return static_cast<int64>(bytes_of(first_) + bytes_of(others_));
}

}  // namespace live_views::worker
