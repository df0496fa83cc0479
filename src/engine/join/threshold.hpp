#pragma once

#include <optional>

#include "engine/join/row_index.hpp"
#include "engine/operator.hpp"
#include "engine/row_map.hpp"

namespace live_views::engine {

enum class Comparator : std::uint8_t { less, at_most, equal, at_least, greater, unequal };

struct ThresholdSpec {
  /// Of the rows. NULLs match.
  Columns key;
  std::size_t value;
  Comparator comparator;
  /// As in `Bound`.
  std::shared_ptr<const Ordering> order = nullptr;
  std::shared_ptr<const Ordering> against_bound = nullptr;
  /// The columns to pass on.
  Columns columns;
  /// Keeps every row and adds the comparison's result, where otherwise it filters.
  bool marks = false;
  /// Only without a key. Bounds then have a second column, a horizon that no later bound is
  /// expected to be below. Rows below it keep their result, and are forgotten.
  bool expires = false;
};

/// Compares each row's value with a bound that moves, such as a scalar subquery or the time. The
/// second input has at most one row for each key: the key, then the bound. A missing bound is NULL.
///
/// Rule:  when a bound moves, only the rows between its old and new value change their result
/// State: the rows, ordered by value, and the bounds.
/// Cost:  logarithmic for each row that arrives or changes its result.
class Threshold final : public Operator {
 public:
  Threshold(OperatorPtr rows, OperatorPtr bounds, ThresholdSpec spec);

  std::string name() const override { return "Threshold"; }
  std::string cost() const override { return "logarithmic for each row that crosses the bound"; }

 private:
  void step(Delta& output) override;
  void settle(Delta& output) override;

  Value bound_of(Row key) const;
  /// A boolean or NULL.
  Value result(Value value, Value bound) const;
  void emit(Row row, Value result, Weight weight, Delta& output);
  void replace_bound(Row bound_row, bool present, Delta& output);
  void move_bound(Row key, Value from, Value to, Delta& output);
  /// A NULL end is open.
  void find_between(Row key, Value low, Value high, Matches& matches);
  bool is_expired(Row row);
  void expire();

  ThresholdSpec spec_;
  /// The leading columns of a row of bounds.
  Columns bound_key_;
  std::unique_ptr<RowIndex> rows_;
  /// By key.
  RowMap<OwnedRow> bounds_;
  /// Held back until settled, so that a bound is not seen missing between its two changes.
  RowCounts bound_changes_;
  /// The last bound and its horizon.
  std::optional<OwnedRow> horizon_;
  /// The greatest value that has been forgotten.
  std::optional<OwnedRow> forgotten_;
  RowBuilder key_;
  RowBuilder builder_;
};

}  // namespace live_views::engine
