#include "worker/store/write_plan.hpp"

#include <boost/sort/pdqsort/pdqsort.hpp>

namespace live_views::worker {
namespace {

void sort_by_old_tid(std::span<Write> writes) {
  const auto position = [](const Write& write) {
    return uint64{ItemPointerGetBlockNumberNoCheck(&write.old_tid)} << 16 | write.old_tid.ip_posid;
  };
  boost::sort::pdqsort(writes.begin(), writes.end(), [&](const Write& left, const Write& right) {
    return position(left) < position(right);
  });
}

}  // namespace

WritePlan::WritePlan(const engine::Delta& changes, const engine::Columns& indexed) {
  std::size_t removed = 0;
  for (const engine::Change change : changes) removed += change.weight < 0 ? 1 : 0;
  removals_.reserve(removed);
  arrivals_.reserve(changes.size() - removed);
  for (const auto [row, weight] : changes) {
    engine::Word key = 0;
    for (const std::size_t column : indexed) key = engine::mix_hash(key, row[column].hash());
    const Write write{row, row.hash(), key};
    for (engine::Weight copy = 0; copy < std::abs(weight); ++copy) {
      engine::poll_interrupts();
      (weight < 0 ? removals_ : arrivals_).push_back(write);
    }
  }
}

/// Pairs gather at the front of both lists. An update of the sources puts them in the same order.
Writes WritePlan::pair_up() {
  auto [removal, arrival] =
      std::ranges::mismatch(removals_, arrivals_, {}, &Write::key, &Write::key);
  auto pairs = removal - removals_.begin();
  if (removal != removals_.end() && arrival != arrivals_.end()) {
    const auto by_key = [](const Write& write) { return write.key; };
    std::ranges::sort(removal, removals_.end(), {}, by_key);
    std::ranges::sort(arrival, arrivals_.end(), {}, by_key);
  }
  while (removal != removals_.end() && arrival != arrivals_.end()) {
    if (removal->key == arrival->key) {
      std::swap(*removal++, removals_[pairs]);
      std::swap(*arrival++, arrivals_[pairs++]);
    } else {
      ++(removal->key < arrival->key ? removal : arrival);
    }
  }
  const Writes writes{std::span(removals_).subspan(pairs), std::span(arrivals_).first(pairs),
                      std::span(arrivals_).subspan(pairs)};
  for (std::ptrdiff_t pair = 0; pair < pairs; ++pair)
    arrivals_[pair].old_tid = removals_[pair].old_tid;
  sort_by_old_tid(writes.deletes);
  sort_by_old_tid(writes.updates);
  return writes;
}

}  // namespace live_views::worker
