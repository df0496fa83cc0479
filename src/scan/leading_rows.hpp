#pragma once

#include "engine/groups/group_table.hpp"
#include "engine/operator.hpp"
#include "scan/group_probe.hpp"

namespace live_views::scan {

/// One value kept as state.
class OwnedValue {
 public:
  bool is_set() const { return row_.row().columns() > 0; }
  engine::Value get() const { return row_.row()[0]; }
  void set(engine::Value value, engine::RowBuilder& builder) {
    builder.start(1);
    builder.add(value);
    row_ = engine::OwnedRow(builder.finish());
  }

 private:
  engine::OwnedRow row_;
};

/// Passes on only the rows up to some value in each group's order: at least `wanted` of them, with
/// all that tie. A top-k of those is the top-k of all.
///
/// Rule:  a change up to the group's last value passes, and any other is dropped. With too many
///        rows that value moves in, and with too few the table's index moves it out.
/// State: up to about twice `wanted` rows a group, and their ties.
/// Cost:  logarithmic, and now and then a descent of the index.
class LeadingRows final : public engine::Operator {
 public:
  /// `start` is null if there are groups. Otherwise its one row has the first rows read from the
  /// index, so that those which the table has at the start need not come through `input`.
  LeadingRows(const engine::OperatorPtr& input, const engine::OperatorPtr& start, GroupProbe probe,
              engine::Weight wanted);
  ~LeadingRows() override;

  std::string name() const override { return "Index Top Rows"; }
  std::string cost() const override { return "logarithmic"; }

  Role role() const override {
    return inputs().size() > 1 && !probe_.can_fail() ? Role::self_loading : Role::stateful;
  }

 private:
  struct State {
    engine::SortedRows rows;
    /// Not set if `rows` are all that the group has, or if none has been read yet.
    OwnedValue last;
    bool is_unread = false;
    /// How many different rows there were when `last` moved. Ties can make that many.
    std::int64_t settled_entries = 0;
  };

  static State& state_of(engine::Group& group) { return *static_cast<State*>(group.state()); }

  void step(engine::Delta& output) override;
  void settle(engine::Delta& output) override;

  engine::Group& group_of(engine::Row row);
  void touch(engine::Group& group);
  bool is_beyond(const State& state, engine::Row row) const;
  void keep(State& state, engine::Row row, engine::Weight weight, engine::Delta& output) const;
  void trim(State& state, engine::Delta& output);
  void refill(engine::Group& group, engine::Delta& output);

  GroupProbe probe_;
  engine::Weight wanted_;
  /// What trimming and refilling aim for.
  engine::Weight ample_;
  engine::RowOrder order_;
  engine::Columns key_columns_;
  engine::GroupTable groups_;
  engine::TouchedList<engine::Group*> touched_;
  engine::RowBuilder builder_;
};

}  // namespace live_views::scan
