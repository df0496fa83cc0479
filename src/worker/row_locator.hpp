#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <optional>

#include "engine/row.hpp"
#include "pg/postgres.hpp"

namespace live_views::worker {

/// Finds a stored row by its hash, so that a view needs no index and no hidden column.
class RowLocator {
 public:
  void add(engine::Word hash, ItemPointerData place) {
    if (!first_.emplace(hash, place).second) others_[hash].push_back(place);
  }

  /// Removes a place of a row that is known to be stored. Only if several have its hash is
  /// `holds_row` asked about them.
  template <class Test>
  std::optional<ItemPointerData> take(engine::Word hash, Test holds_row) {
    const auto first = first_.find(hash);
    if (first == first_.end()) return std::nullopt;
    const auto others = others_.find(hash);
    if (others == others_.end()) {
      const ItemPointerData place = first->second;
      first_.erase(first);
      return place;
    }
    auto& places = others->second;
    const auto found = std::find_if(places.rbegin(), places.rend(), holds_row);
    const ItemPointerData place =
        std::exchange(found == places.rend() ? first->second : *found, places.back());
    places.pop_back();
    if (places.empty()) others_.erase(others);
    return place;
  }

  void reserve(std::size_t rows) { first_.reserve(rows); }

 private:
  struct Identity {
    using is_avalanching = void;
    std::size_t operator()(engine::Word hash) const { return hash; }
  };
  template <class T>
  using Map = boost::unordered_flat_map<engine::Word, T, Identity, std::equal_to<>,
                                        engine::Allocator<std::pair<const engine::Word, T>>>;

  Map<ItemPointerData> first_;
  Map<engine::StateVector<ItemPointerData>> others_;
};

}  // namespace live_views::worker
