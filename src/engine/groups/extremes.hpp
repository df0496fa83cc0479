#pragma once

#include "engine/delta.hpp"
#include "engine/groups/accumulator.hpp"
#include "engine/groups/sorted_rows.hpp"

namespace live_views::engine {

/// Values that lie between two others, in no order. Changes are only noted, and netted each time
/// that their number has doubled.
class MiddleValues : public Metered {
 public:
  bool holds(const RowOrder& order, SortedKey key) const {
    return order.compare(key, high_.key()) < 0 && order.compare(low_.key(), key) < 0;
  }
  void add(Row row, Weight weight);
  /// Moves a share of the least and the greatest values to `ends`. Returns false if that was all.
  bool release_ends(const RowOrder& order, SortedRows& ends);
  /// Whether one of `ends` lies beyond all of these.
  bool is_behind(const RowOrder& order, const SortedRows& ends, bool greatest) const;

 private:
  struct Limit {
    std::int64_t prefix = 0;
    OwnedRow row;

    SortedKey key() const { return {prefix, row}; }
  };

  void append(Row row, Weight weight);
  /// Leaves none here.
  Delta take_netted();

  Limit low_;
  Limit high_;
  /// As in a `Delta`.
  WordBuffer<Allocator<Word>> changes_;
  std::size_t used_ = 0;
  std::size_t used_when_netted_ = 0;
};

struct ExtremesState {
  SortedRows ends;
  /// Null while there are few values.
  std::unique_ptr<MiddleValues> middle;
};

/// For minima and maxima. Only values near either end are kept in order, since most never get
/// there, and sorting texts by a collation is slow.
///
/// Cost: two comparisons for a value in the middle, and logarithmic at the ends. When an end has
///       lost its sixteenth of the values, the next is selected in linear time.
class Extremes final : public AccumulatorOf<ExtremesState> {
 public:
  /// The direction of `column` is ignored. It has an ordering.
  explicit Extremes(const SortColumn& column)
      : column_(column.column), order_({{0, column.ordering}}) {}

  void add(void* state, Row row, Weight weight) override;
  /// NULL if there is no value. No weight is negative.
  Value extreme(void* state, bool greatest) const;

 private:
  std::size_t column_;
  RowOrder order_;
  RowBuilder builder_;
};

}  // namespace live_views::engine
