#pragma once

#include "engine/groups/group_table.hpp"
#include "engine/operator.hpp"

namespace live_views::engine {

/// Base of the operators that keep each partition's rows in order. Changes wait, netted and
/// sorted, until they settle, so a `Partition` only ever holds a true multiset. It has a member
/// `rows`, and is dropped when that is empty.
template <class Partition>
class Partitioned : public Operator {
 public:
  ~Partitioned() override {
    for (Group* group : groups_) state_of(*group).~State();
  }

 protected:
  Partitioned(OperatorPtr input, const GroupKey& key, SortKey order)
      : Operator({std::move(input)}),
        order_(std::move(order)),
        key_columns_(columns_of(key)),
        groups_(key, key.size(), sizeof(State)) {}

  /// Applies `changes`, and appends the change of the partition's output to the empty `output`.
  /// Returns false if the partition is now a data error, and so has no output. `had_failed` tells
  /// whether it was one before.
  virtual bool update(Partition& partition, SortedRows changes, bool had_failed, Delta& output) = 0;

  const RowOrder& order() const { return order_; }

 private:
  struct State {
    Partition partition;
    SortedRows changes;
  };

  static State& state_of(Group& group) { return *static_cast<State*>(group.state()); }

  void step(Delta& /*output*/) final {
    const auto prefetch = [&](std::span<const Row> rows) { groups_.prefetch(rows, key_columns_); };
    for_each_prepared(input(0).output(), prefetch, [&](Change change) {
      const auto [row, weight] = change;
      const auto [group, is_new] = groups_.find_or_create(row, key_columns_);
      if (is_new) new (group.state()) State();
      if (!group.touched) touched_.push_back(&group);
      group.touched = true;
      state_of(group).changes.add(order_, order_.key_of(row), weight);
    });
  }

  void settle(Delta& output) final {
    for (Group* group : touched_) {
      poll_interrupts();
      State& state = state_of(*group);
      group->touched = false;
      if (!state.changes.empty()) settle_partition(*group, output);
      if (state.partition.rows.empty()) {
        state.~State();
        groups_.erase(*group);
      }
    }
    recycle(touched_);
  }

  void settle_partition(Group& group, Delta& output) {
    State& state = state_of(group);
    const bool failed = !update(state.partition, std::move(state.changes), group.failed, produced_);
    count_data_error(static_cast<Weight>(failed) - static_cast<Weight>(group.failed));
    group.failed = failed;
    if (output.empty()) {
      std::swap(output, produced_);
    } else {
      output.append(produced_);
    }
    produced_.clear();
  }

  RowOrder order_;
  Columns key_columns_;
  GroupTable groups_;
  TouchedList<Group*> touched_;
  Delta produced_;
};

}  // namespace live_views::engine
