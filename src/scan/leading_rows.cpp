#include "scan/leading_rows.hpp"

namespace live_views::scan {

LeadingRows::LeadingRows(const engine::OperatorPtr& input, const engine::OperatorPtr& start,
                         GroupProbe probe, engine::Weight wanted)
    : Operator(start ? std::vector{input, start} : std::vector{input}),
      probe_(std::move(probe)),
      wanted_(wanted),
      ample_(wanted + wanted / 4 + 1),
      order_({probe_.order()}),
      key_columns_(engine::columns_of(probe_.group())),
      groups_(probe_.group(), key_columns_.size(), sizeof(State)) {
  probe_.expect(ample_);
  if (start) state_of(group_of({})).is_unread = true;
}

LeadingRows::~LeadingRows() {
  for (engine::Group* group : groups_) state_of(*group).~State();
}

engine::Group& LeadingRows::group_of(engine::Row row) {
  const auto [group, is_new] = groups_.find_or_create(row, key_columns_);
  if (is_new) new (group.state()) State();
  return group;
}

void LeadingRows::touch(engine::Group& group) {
  if (!group.touched) touched_.push_back(&group);
  group.touched = true;
}

bool LeadingRows::is_beyond(const State& state, engine::Row row) const {
  if (!state.last.is_set()) return state.is_unread;
  return probe_.order().compare(row[probe_.order().column], state.last.get()) > 0;
}

void LeadingRows::keep(State& state, engine::Row row, engine::Weight weight,
                       engine::Delta& output) const {
  output.append(row, weight);
  state.rows.add(order_, order_.key_of(row), weight);
}

void LeadingRows::step(engine::Delta& output) {
  if (inputs().size() > 1 && !input(1).output().empty()) touch(group_of({}));
  bool has_trimmed = false;
  for (const auto [row, weight] : input(0).output()) {
    engine::poll_interrupts();
    engine::Group& group = group_of(row);
    State& state = state_of(group);
    if (is_beyond(state, row)) continue;
    touch(group);
    keep(state, row, weight, output);
    if (state.rows.end().index < 2 * std::max(ample_, state.settled_entries)) continue;
    trim(state, output);
    has_trimmed = true;
  }
  if (has_trimmed) output.consolidate();
}

/// It counts different rows, since weights mean nothing until they settle.
void LeadingRows::trim(State& state, engine::Delta& output) {
  state.last.set(state.rows.at_index(ample_ - 1).entry.key.row[probe_.order().column], builder_);
  while (is_beyond(state, state.rows.back().key.row)) {
    const engine::OwnedRow row(state.rows.back().key.row);
    keep(state, row, -state.rows.back().weight, output);
  }
  state.settled_entries = state.rows.end().index;
}

/// NULLs are searched for apart, so that it does not matter at which end the index has them.
void LeadingRows::refill(engine::Group& group, engine::Delta& output) {
  using Kind = IndexProbe::Range::Kind;
  State& state = state_of(group);
  const bool nulls_first = probe_.order().nulls_first;
  const OwnedValue start = std::exchange(state.last, {});
  state.is_unread = false;
  const auto read = [&](IndexProbe::Range range) {
    if (state.last.is_set()) return;
    probe_.seek(groups_.label_of(group), range);
    for (auto row = probe_.next(); row && !is_beyond(state, *row); row = probe_.next()) {
      keep(state, *row, 1, output);
      if (state.last.is_set() || state.rows.size() < ample_) continue;
      state.last.set((*row)[probe_.order().column], builder_);
    }
  };
  const bool has_read_nulls = start.is_set() && (nulls_first || start.get().is_null());
  if (nulls_first && !has_read_nulls) read({Kind::nulls});
  if (start.is_set() && !start.get().is_null()) {
    read({Kind::after, start.get()});
  } else if (nulls_first || !has_read_nulls) {
    read({Kind::values});
  }
  if (!nulls_first && !has_read_nulls) read({Kind::nulls});
  state.settled_entries = state.rows.end().index;
}

void LeadingRows::settle(engine::Delta& output) {
  for (engine::Group* group : touched_) {
    engine::poll_interrupts();
    group->touched = false;
    State& state = state_of(*group);
    if (state.rows.size() < wanted_ && (state.is_unread || state.last.is_set())) {
      refill(*group, output);
    }
    if (!state.rows.empty()) continue;
    state.~State();
    groups_.erase(*group);
  }
  engine::recycle(touched_);
}

}  // namespace live_views::scan
