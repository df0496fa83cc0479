#pragma once

#include "engine/groups/group_table.hpp"
#include "engine/operator.hpp"

namespace live_views::engine {

/// INTERSECT and EXCEPT. NULLs equal each other, and the values shown are those of a left row.
///
/// Rule:  with l and r copies on the two sides, min(l, r) or max(l - r, 0) copies. Without ALL,
///        l and r are at most one.
/// State: two counts for each distinct row.
/// Cost:  one hash probe a row.
class SetOperation final : public Operator {
 public:
  enum class Kind : std::uint8_t { intersect, except };

  /// `key` names every column once.
  SetOperation(OperatorPtr left, OperatorPtr right, GroupKey key, Kind kind, bool all);

  std::string name() const override;
  std::string cost() const override { return "constant"; }

 private:
  /// Left rows are a group's members, and right rows are counted in its state.
  static Weight& right_rows(Group& group) { return *static_cast<Weight*>(group.state()); }

  void step(Delta& output) override;
  void settle(Delta& output) override;
  Group& touch(Row row);
  void append_result(Group& group, Weight sign);

  Kind kind_;
  bool all_;
  Columns columns_;
  GroupTable groups_;
  TouchedList<Group*> touched_;
  Delta changes_;
};

}  // namespace live_views::engine
