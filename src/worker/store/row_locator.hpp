#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <span>

#include "worker/store/heap_writer.hpp"

namespace live_views::worker {

/// Finds a stored row by its hash, so that a view needs no index and no hidden column.
///
/// A lookup in a large table is one miss of the processor's cache. Working on lists, with nothing
/// else in the loop, lets those misses overlap.
class RowLocator {
 public:
  void reserve(std::size_t rows) { first_.reserve(rows); }
  void add(std::span<const Write> rows, ItemPointerData Write::*tid);

  /// Moves the TIDs of rows that are known to be stored from here to their `old_tid`. Only
  /// where several have one hash is `is_at` asked about them.
  void take(std::span<Write> rows, const std::function<bool(engine::Row, ItemPointerData)>& is_at);

  int64 bytes() const;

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
