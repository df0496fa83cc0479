#pragma once

// Accumulators that need to know nothing of a type but its order or equality. All skip NULLs.

#include "engine/groups/accumulator.hpp"
#include "engine/groups/exact_sum.hpp"
#include "engine/groups/sorted_rows.hpp"

namespace live_views::engine {

/// Counts the rows in which none of the columns is NULL.
class Count final : public AccumulatorOf<Weight> {
 public:
  explicit Count(Columns columns) : columns_(std::move(columns)) {}

  void add(void* state, Row row, Weight weight) override {
    for (const std::size_t column : columns_) {
      if (row[column].is_null()) return;
    }
    of(state) += weight;
  }

 private:
  Columns columns_;
};

struct IntegerTotal {
  Wide sum = 0;
  Weight count = 0;
};

class IntegerSum final : public AccumulatorOf<IntegerTotal> {
 public:
  explicit IntegerSum(std::size_t column) : column_(column) {}

  void add(void* state, Row row, Weight weight) override {
    const Value value = row[column_];
    if (value.is_null()) return;
    of(state).sum += Wide{value.integer()} * weight;
    of(state).count += weight;
  }

 private:
  std::size_t column_;
};

/// Keeps a column's values in order, for minima, maxima and percentiles.
class SortedValues final : public AccumulatorOf<SortedRows> {
 public:
  /// Values are kept in ascending order, whatever direction `column` has.
  explicit SortedValues(const SortColumn& column)
      : column_(column.column), order_({{0, column.ordering}}) {}

  void add(void* state, Row row, Weight weight) override;

  static Value value_of(const SortedRows::Entry& entry) {
    return entry.key.row.columns() == 0 ? Value::of_integer(entry.key.prefix) : entry.key.row[0];
  }

 private:
  std::size_t column_;
  RowOrder order_;
  RowBuilder builder_;
};

/// Counts rows by a small number that most of them share, such as a scale.
class Tally {
 public:
  void add(std::int64_t kind, Weight weight) {
    if (kind != common_) {
      if (total_ == 0 && others_.empty()) {
        common_ = kind;
      } else {
        others_.add(kind, weight);
      }
    }
    total_ += weight;
  }

  Weight total() const { return total_; }
  Weight count(std::int64_t kind) const;
  /// The greatest kind that has rows. There must be one.
  std::int64_t greatest() const;

 private:
  Weight total_ = 0;
  std::int64_t common_ = 0;
  SortedRows others_;
};

/// These two keep the state of `inner` at the start of their own, so its functions apply to them.

/// Gives `inner` the rows whose boolean column is true.
AccumulatorPtr filtered(AccumulatorPtr inner, std::size_t column);
/// Gives `inner` one value for each class of equal values, as a row of that one column.
AccumulatorPtr distinct(AccumulatorPtr inner, GroupColumn column);

}  // namespace live_views::engine
