#pragma once

#include <optional>

#include "engine/groups/partitioned.hpp"

namespace live_views::engine {

struct TopKGroup {
  SortedRows rows;
  /// The positions of the rows that are in the output.
  Span shown;
};

/// ORDER BY with OFFSET and LIMIT, in each group. Ties go by `Row`'s own order.
///
/// Rule:  a change among the shown rows passes through, and the two cuts then move to where they
///        belong, emitting the rows that they cross.
/// State: every input row, in order.
/// Cost:  logarithmic in the group's size, plus the rows that cross a cut.
class TopK final : public Partitioned<TopKGroup> {
 public:
  /// A column that is equal for all rows of a group, or else a constant. NULL means no bound.
  struct Bound {
    std::optional<std::size_t> column = {};
    std::optional<std::int64_t> constant = {};
  };
  struct Plan {
    GroupKey group;
    SortKey order;
    Bound offset;
    Bound limit;
    /// For WITH TIES. Rows that tie under this key must lie together in `order`.
    SortKey ties = {};
  };

  TopK(OperatorPtr input, Plan plan)
      : Partitioned(std::move(input), plan.group, plan.order), plan_(std::move(plan)) {}

  std::string name() const override { return "Top-K"; }
  std::string cost() const override { return "logarithmic in the group"; }

 private:
  bool update(TopKGroup& group, SortedRows changes, bool had_failed, Delta& output) override;
  void apply(TopKGroup& group, const SortedRows::Entry& change, Delta& output) const;
  /// Nothing if a bound is negative.
  std::optional<Span> wanted(const SortedRows& rows) const;

  Plan plan_;
};

}  // namespace live_views::engine
