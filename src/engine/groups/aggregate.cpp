#include "engine/groups/aggregate.hpp"

#include <numeric>

namespace live_views::engine {
namespace {

std::vector<OperatorPtr> present(OperatorPtr input, OperatorPtr required_groups) {
  if (required_groups == nullptr) return {std::move(input)};
  return {std::move(input), std::move(required_groups)};
}

Columns label_columns(const Aggregate::Plan& plan) {
  Columns columns = columns_of(plan.key);
  columns.insert(columns.end(), plan.carried.begin(), plan.carried.end());
  columns.insert(columns.end(), plan.direct_arguments.begin(), plan.direct_arguments.end());
  return columns;
}

}  // namespace

Aggregate::Aggregate(OperatorPtr input, OperatorPtr required_groups, Plan plan)
    : Operator(present(std::move(input), std::move(required_groups))),
      plan_(std::move(plan)),
      layout_(lay_out(plan_.functions)),
      input_label_(label_columns(plan_)),
      required_label_(input_label_.size()),
      groups_(plan_.key, input_label_.size(), layout_.bytes) {
  std::iota(required_label_.begin(), required_label_.end(), 0);
}

Aggregate::~Aggregate() {
  for (Group* group : groups_) destroy_state(*group);
}

Aggregate::Layout Aggregate::lay_out(const std::vector<AggregateFunction>& functions) {
  Layout layout;
  for (const AggregateFunction& function : functions) {
    Accumulator* accumulator = function.accumulator.get();
    const auto shared = std::ranges::find(layout.slots, accumulator, &Slot::accumulator);
    if (shared != layout.slots.end()) {
      layout.offsets.push_back(shared->offset);
      continue;
    }
    layout.slots.push_back({accumulator, layout.bytes});
    layout.offsets.push_back(layout.bytes);
    layout.bytes += accumulator->state_bytes();
  }
  return layout;
}

void Aggregate::destroy_state(Group& group) const noexcept {
  for (const Slot& slot : layout_.slots) slot.accumulator->destroy(state_at(group, slot.offset));
}

inline Group& Aggregate::join_group(Row row, const Columns& label, Weight weight) {
  const auto [group, is_new] = groups_.find_or_create(row, label);
  if (!group.touched) touch(group, is_new);
  groups_.add_member(group, row, label, weight);
  return group;
}

void Aggregate::step(Delta& /*output*/) {
  if (inputs().size() > 1) {
    for (const auto [row, weight] : input(1).output()) {
      poll_interrupts();
      join_group(row, required_label_, weight);
    }
  }
  const auto prefetch = [&](std::span<const Row> rows) { groups_.prefetch(rows, input_label_); };
  for_each_prepared(input(0).output(), prefetch, [&](Change change) {
    Group& group = join_group(change.row, input_label_, change.weight);
    for (const Slot& slot : layout_.slots) {
      slot.accumulator->add(state_at(group, slot.offset), change.row, change.weight);
    }
  });
}

void Aggregate::touch(Group& group, bool is_new) {
  if (is_new) {
    for (const Slot& slot : layout_.slots)
      slot.accumulator->construct(state_at(group, slot.offset));
  }
  const bool had_row = !is_new && !group.failed;
  if (had_row) {
    const std::optional<Row> row = evaluate(group);
    if (!row) throw std::runtime_error("an aggregate failed on rows that it had accepted");
    old_rows_.append(*row, 1);
  }
  group.touched = true;
  touched_.push_back({&group, had_row});
}

std::optional<Row> Aggregate::evaluate(Group& group) {
  const Row label = groups_.label_of(group);
  const std::size_t shown = plan_.key.size() + plan_.carried.size();
  builder_.start(shown + plan_.functions.size());
  for (std::size_t column = 0; column < shown; ++column) builder_.add(label[column]);
  for (std::size_t index = 0; index < plan_.functions.size(); ++index) {
    void* state = state_at(group, layout_.offsets[index]);
    if (!plan_.functions[index].finish(state, label, builder_)) return std::nullopt;
  }
  return builder_.finish();
}

std::optional<Row> Aggregate::settle_group(Group& group) {
  if (group.members < 0) throw std::logic_error("a group lost more rows than it had");
  if (group.failed) count_data_error(-1);
  if (group.members == 0) {
    destroy_state(group);
    groups_.erase(group);
    return std::nullopt;
  }
  const std::optional<Row> row = evaluate(group);
  group.touched = false;
  group.failed = !row;
  if (group.failed) count_data_error(1);
  return row;
}

void Aggregate::settle(Delta& output) {
  Delta::Iterator next_old = old_rows_.begin();
  for (const auto [group, had_row] : touched_) {
    poll_interrupts();
    const std::optional<Row> row = settle_group(*group);
    if (had_row) {
      const Row old = (*next_old).row;
      ++next_old;
      if (row == old) continue;
      output.append(old, -1);
    }
    if (row) output.append(*row, 1);
  }
  recycle(touched_);
  old_rows_.clear();
}

}  // namespace live_views::engine
