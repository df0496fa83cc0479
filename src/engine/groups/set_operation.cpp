#include "engine/groups/set_operation.hpp"

namespace live_views::engine {
namespace {

/// A label is then a whole row.
const GroupKey& in_column_order(GroupKey& key) {
  std::ranges::sort(key, {}, &GroupColumn::column);
  return key;
}

}  // namespace

SetOperation::SetOperation(OperatorPtr left, OperatorPtr right, GroupKey key, Kind kind, bool all)
    : Operator({std::move(left), std::move(right)}),
      kind_(kind),
      all_(all),
      columns_(columns_of(in_column_order(key))),
      groups_(key, key.size(), sizeof(Weight)) {}

std::string SetOperation::name() const {
  return std::string(kind_ == Kind::intersect ? "Intersect" : "Except") + (all_ ? " All" : "");
}

void SetOperation::step(Delta& /*output*/) {
  for (const auto [row, weight] : input(0).output()) {
    groups_.add_member(touch(row), row, columns_, weight);
  }
  for (const auto [row, weight] : input(1).output()) right_rows(touch(row)) += weight;
}

Group& SetOperation::touch(Row row) {
  poll_interrupts();
  Group& group = groups_.find_or_create(row, columns_).group;
  if (!group.touched) {
    append_result(group, -1);
    group.touched = true;
    touched_.push_back(&group);
  }
  return group;
}

void SetOperation::append_result(Group& group, Weight sign) {
  const Weight left = all_ ? group.members : std::min<Weight>(group.members, 1);
  const Weight right = right_rows(group);
  const Weight copies = kind_ == Kind::intersect ? std::min(left, right) : left - right;
  if (copies > 0) changes_.append(groups_.label_of(group), sign * copies);
}

void SetOperation::settle(Delta& output) {
  const bool has_retractions = !changes_.empty();
  for (Group* group : touched_) {
    poll_interrupts();
    append_result(*group, 1);
    group->touched = false;
    if (group->members == 0 && right_rows(*group) == 0) groups_.erase(*group);
  }
  if (has_retractions) changes_.consolidate();
  output.append(changes_);
  changes_.clear();
  recycle(touched_);
}

}  // namespace live_views::engine
