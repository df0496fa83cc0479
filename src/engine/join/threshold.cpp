#include "engine/join/threshold.hpp"

#include <numeric>

#include "engine/join/arrangement.hpp"

namespace live_views::engine {
namespace {

bool is_equality(Comparator comparator) {
  return comparator == Comparator::equal || comparator == Comparator::unequal;
}

bool holds(Comparator comparator, int order) {
  switch (comparator) {
    case Comparator::less: return order < 0;
    case Comparator::at_most: return order <= 0;
    case Comparator::equal: return order == 0;
    case Comparator::at_least: return order >= 0;
    case Comparator::greater: return order > 0;
    default: return order != 0;
  }
}

bool is_true(Value result) { return result == Value::of_integer(1); }

/// The range's ends are open or closed so that it leaves out rows that only tie with a bound and
/// keep their result.
IndexSpec index_spec(const ThresholdSpec& spec) {
  IndexSpec index;
  for (const std::size_t column : spec.key) index.key.push_back({column, true});
  const bool inequality = !is_equality(spec.comparator);
  const bool ties_go_low = holds(spec.comparator, 0) == holds(spec.comparator, -1);
  index.bounds = {{spec.value, true, inequality && ties_go_low, spec.order, spec.against_bound},
                  {spec.value, false, inequality && !ties_go_low, spec.order, spec.against_bound}};
  return index;
}

}  // namespace

Threshold::Threshold(OperatorPtr rows, OperatorPtr bounds, ThresholdSpec spec)
    : Operator({std::move(rows), std::move(bounds)}),
      spec_(std::move(spec)),
      bound_key_(spec_.key.size()),
      rows_(make_index(index_spec(spec_))) {
  std::iota(bound_key_.begin(), bound_key_.end(), 0);
}

void Threshold::step(Delta& output) {
  for (const auto [row, weight] : input(1).output()) {
    poll_interrupts();
    bound_changes_.add(row, weight);
  }
  // A first load need not store rows that have long expired.
  if (spec_.expires && bounds_.empty() && bound_changes_.size() == 1 &&
      bound_changes_.begin()->second == 1) {
    settle(output);
  }
  for (const auto [row, weight] : input(0).output()) {
    poll_interrupts();
    if (!is_expired(row)) rows_->add(row, weight);
    emit(row, result(row[spec_.value], bound_of(key_.project(row, spec_.key))), weight, output);
  }
}

void Threshold::settle(Delta& output) {
  if (bound_changes_.empty()) return;
  const bool had_output = !output.empty();
  for (const bool present : {true, false}) {
    for (const auto& [row, weight] : bound_changes_) {
      poll_interrupts();
      if ((weight > 0) == present) replace_bound(row, present, output);
    }
  }
  bound_changes_.clear();
  if (spec_.expires) expire();
  if (had_output) consolidate_if_mixed(output);
}

Value Threshold::bound_of(Row key) const {
  const auto found = bounds_.find(key);
  return found == bounds_.end() ? Value::null() : found->second.row()[bound_key_.size()];
}

Value Threshold::result(Value value, Value bound) const {
  if (value.is_null() || bound.is_null()) return Value::null();
  const int order = compare_values(spec_.against_bound, value, bound);
  return Value::of_integer(holds(spec_.comparator, order) ? 1 : 0);
}

void Threshold::emit(Row row, Value result, Weight weight, Delta& output) {
  if (!spec_.marks && !is_true(result)) return;
  builder_.start(spec_.columns.size() + (spec_.marks ? 1 : 0));
  builder_.add_columns(row, spec_.columns);
  if (spec_.marks) builder_.add(result);
  output.append(builder_.finish(), weight);
}

void Threshold::replace_bound(Row bound_row, bool present, Delta& output) {
  const Row key = key_.project(bound_row, bound_key_);
  const auto found = bounds_.find(key);
  if (present) {
    move_bound(key, bound_of(key), bound_row[bound_key_.size()], output);
    bounds_.insert_or_assign(OwnedRow(key), OwnedRow(bound_row));
  } else if (found != bounds_.end() && found->second.row() == bound_row) {
    move_bound(key, bound_of(key), Value::null(), output);
    bounds_.erase(found);
  }
}

void Threshold::move_bound(Row key, Value from, Value to, Delta& output) {
  if (from == to) return;
  if (forgotten_ && !to.is_null() &&
      compare_values(spec_.against_bound, forgotten_->row()[0], to) >= 0) {
    throw std::runtime_error("a time bound has gone back to rows that had expired");
  }
  Matches matches;
  const bool only_equal_rows = spec_.comparator == Comparator::equal && !spec_.marks;
  if (!only_equal_rows && (from.is_null() || to.is_null())) {
    const Value bound = from.is_null() ? to : from;
    const bool wants_low = spec_.marks || holds(spec_.comparator, -1);
    const bool wants_high = spec_.marks || holds(spec_.comparator, 1);
    find_between(key, wants_low ? Value::null() : bound, wants_high ? Value::null() : bound,
                 matches);
  } else if (is_equality(spec_.comparator)) {
    if (!from.is_null()) find_between(key, from, from, matches);
    if (!to.is_null()) find_between(key, to, to, matches);
  } else {
    // Bounds are never compared with each other. One of these ranges is empty.
    find_between(key, from, to, matches);
    find_between(key, to, from, matches);
  }
  for (const auto& [row, weight] : matches) {
    const Value before = result(row[spec_.value], from);
    const Value after = result(row[spec_.value], to);
    if (before == after) continue;
    emit(row, before, -weight, output);
    emit(row, after, weight, output);
  }
}

void Threshold::find_between(Row key, Value low, Value high, Matches& matches) {
  const std::size_t width = bound_key_.size();
  builder_.start(width + 2);
  builder_.add_all(key);
  builder_.add(low);
  builder_.add(high);
  const Probe probe{
      bound_key_,
      {low.is_null() ? Probe::kUnbounded : width, high.is_null() ? Probe::kUnbounded : width + 1}};
  rows_->find(builder_.finish(), probe, matches);
}

bool Threshold::is_expired(Row row) {
  const Value value = row[spec_.value];
  if (!horizon_ || value.is_null()) return false;
  if (!forgotten_ || compare_values(spec_.order, value, forgotten_->row()[0]) > 0) {
    for (const std::size_t limit : {1, 0}) {
      if (compare_values(spec_.against_bound, value, horizon_->row()[limit]) >= 0) return false;
    }
    forgotten_ = OwnedRow(builder_.project(row, {spec_.value}));
  }
  return true;
}

void Threshold::expire() {
  if (bounds_.empty()) return;
  const Row bound_row = bounds_.begin()->second.row();
  if (bound_row[0].is_null() || bound_row[1].is_null()) return;
  horizon_ = OwnedRow(bound_row);
  Matches matches;
  find_between(Row(), Value::null(), bound_row[1], matches);
  for (const auto& [row, weight] : matches) {
    poll_interrupts();
    if (is_expired(row)) rows_->add(OwnedRow(row), -weight);
  }
}

}  // namespace live_views::engine
