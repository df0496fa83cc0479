#pragma once

#include <optional>

#include "engine/groups/accumulator.hpp"
#include "engine/groups/group_table.hpp"
#include "engine/operator.hpp"

namespace live_views::engine {

/// GROUP BY, and DISTINCT where there are no functions.
///
/// Rule:  a touched group retracts its old row and inserts its new one, unless they are the same.
///        The old row is computed at the first touch, so none is stored.
/// State: one record a group, with a slot for each accumulator.
/// Cost:  one hash probe and each accumulator's work a row; two results a touched group.
class Aggregate final : public Operator {
 public:
  struct Plan {
    GroupKey key;
    /// Columns that depend on the key and follow it in the output.
    Columns carried = {};
    /// Columns that depend on the key and that only functions see, at the end of the label.
    Columns direct_arguments = {};
    std::vector<AggregateFunction> functions = {};
    std::string cost = "constant";
  };

  /// The rows of `required_groups`, which may be null, are labels. Each keeps a group in being.
  Aggregate(OperatorPtr input, OperatorPtr required_groups, Plan plan);
  ~Aggregate() override;

  std::string name() const override { return plan_.functions.empty() ? "Distinct" : "Aggregate"; }
  std::string cost() const override { return plan_.cost; }

 private:
  struct Slot {
    Accumulator* accumulator;
    std::size_t offset;
  };
  struct Layout {
    std::vector<Slot> slots;
    /// For each function.
    std::vector<std::size_t> offsets;
    std::size_t bytes = 0;
  };
  struct Touched {
    Group* group;
    bool had_row;
  };

  static Layout lay_out(const std::vector<AggregateFunction>& functions);
  static void* state_at(Group& group, std::size_t offset) {
    return static_cast<char*>(group.state()) + offset;
  }

  void step(Delta& output) override;
  void settle(Delta& output) override;

  Group& join_group(Row row, const Columns& label, Weight weight);
  void touch(Group& group, bool is_new);
  std::optional<Row> evaluate(Group& group);
  std::optional<Row> settle_group(Group& group);
  void destroy_state(Group& group) const noexcept;

  Plan plan_;
  Layout layout_;
  Columns input_label_;
  Columns required_label_;
  GroupTable groups_;
  TouchedList<Touched> touched_;
  /// In the order of `touched_`.
  Delta old_rows_;
  RowBuilder builder_;
};

}  // namespace live_views::engine
