#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "engine/row.hpp"

namespace live_views::engine {

struct ExactHash {
  using is_transparent = void;
  using is_avalanching = void;
  std::size_t operator()(Row row) const { return row.hash(); }
};

struct ExactEqual {
  using is_transparent = void;
  bool operator()(Row left, Row right) const { return left == right; }
};

/// A hash table keyed by rows, and probed with a plain `Row`.
template <class T, class Hash = ExactHash, class Equal = ExactEqual>
using RowMap =
    boost::unordered_flat_map<OwnedRow, T, Hash, Equal, Allocator<std::pair<const OwnedRow, T>>>;

/// A multiset of exact rows. Weights may be negative; rows of weight zero are not kept.
class RowCounts {
 public:
  /// Returns the row's new weight.
  Weight add(Row row, Weight weight) {
    const auto found = counts_.find(row);
    if (found == counts_.end()) {
      if (weight != 0) counts_.emplace(OwnedRow(row), weight);
      return weight;
    }
    const Weight total = found->second += weight;
    if (total == 0) counts_.erase(found);
    return total;
  }

  Weight weight_of(Row row) const {
    const auto found = counts_.find(row);
    return found == counts_.end() ? 0 : found->second;
  }

  bool empty() const { return counts_.empty(); }
  std::size_t size() const { return counts_.size(); }
  auto begin() const { return counts_.begin(); }
  auto end() const { return counts_.end(); }
  /// Also frees the table, since walking one costs its capacity and not its size.
  void clear() { counts_ = RowMap<Weight>(); }

 private:
  RowMap<Weight> counts_;
};

}  // namespace live_views::engine
