#pragma once

#include <array>
#include <atomic>
#include <bit>

#include "pg/postgres.hpp"

namespace live_views::shared {

/// A bit for each of a database's dataflow workers.
using LaneSet = uint32;

/// Counts the commits that may have changed some relations. A view is known to be fresh, with no
/// word from its worker, while that has covered all commits that have begun on its counters.
struct WriteCounter {
  /// Raised before the commit becomes visible.
  std::atomic<uint64> begun;
  /// Raised after it, and after its locks are released.
  std::atomic<uint64> finished;
  std::atomic<LaneSet> watchers;
};

/// Relations share counters by hash: a collision only costs a reader a wait.
class CounterSet {
 public:
  static constexpr std::size_t kCounters = 2048;
  /// Raised by DDL.
  static constexpr std::size_t kCatalog = 0;
  /// Raised beside another by a commit that becomes visible before it is flushed.
  static constexpr std::size_t kUnflushed = 1;

  static std::size_t counter_of(Oid relation) { return 2 + relation % (kCounters - 2); }

  /// The counters that are not some relation's.
  static CounterSet common() {
    CounterSet set;
    set.add(kCatalog);
    set.add(kUnflushed);
    return set;
  }

  void add(std::size_t counter) { words_[counter / 64] |= uint64{1} << (counter % 64); }
  void add(const CounterSet& other) {
    for (std::size_t index = 0; index < words_.size(); ++index)
      words_[index] |= other.words_[index];
  }
  bool overlaps(const CounterSet& other) const {
    for (std::size_t index = 0; index < words_.size(); ++index) {
      if ((words_[index] & other.words_[index]) != 0) return true;
    }
    return false;
  }
  bool empty() const { return !overlaps(*this); }
  bool has(std::size_t counter) const {
    return ((words_[counter / 64] >> (counter % 64)) & 1) != 0;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (std::size_t index = 0; index < words_.size(); ++index) {
      for (uint64 word = words_[index]; word != 0; word &= word - 1) {
        visit(index * 64 + std::countr_zero(word));
      }
    }
  }

 private:
  std::array<uint64, kCounters / 64> words_{};
};

}  // namespace live_views::shared
