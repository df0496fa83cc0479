#include "engine/join/join.hpp"

namespace live_views::engine {

Join::Join(const ArrangementPtr& left, const ArrangementPtr& right, Columns left_columns,
           Columns right_columns, std::unique_ptr<Condition> condition)
    : Operator({left, right}),
      probes_{Probe::from(left->spec()), Probe::from(right->spec())},
      left_columns_(std::move(left_columns)),
      right_columns_(std::move(right_columns)),
      condition_(std::move(condition)) {}

std::string Join::name() const {
  if (!probes_[0].bounds.empty()) return "Range Join";
  return probes_[0].key.empty() ? "Cross Join" : "Hash Join";
}

void Join::join_changes(std::size_t changed, auto& other, Weight sign, Delta& output) {
  Matches matches;
  for (const auto [row, weight] : side(changed).output()) {
    poll_interrupts();
    matches.clear();
    other.find(row, probes_[changed], matches);
    for (const Change& match : matches) {
      const Weight product = multiply(sign * weight, match.weight);
      emit(changed == 0 ? row : match.row, changed == 0 ? match.row : row, product, output);
    }
  }
}

void Join::step(Delta& output) {
  const bool both_changed = !side(0).output().empty() && !side(1).output().empty();
  for (std::size_t changed = 0; changed < 2; ++changed) {
    // All of this side is new, so the other two terms cancel.
    if (both_changed && side(changed).was_empty()) {
      return join_changes(changed, side(1 - changed), 1, output);
    }
  }
  if (!side(1).is_empty()) join_changes(0, side(1), 1, output);
  if (!side(0).is_empty()) join_changes(1, side(0), 1, output);
  if (both_changed) subtract_overlap(output);
}

void Join::subtract_overlap(Delta& output) {
  const std::size_t smaller = side(0).output().size() < side(1).output().size() ? 0 : 1;
  const std::unique_ptr<RowIndex> changes = make_index(side(smaller).spec());
  for (const auto [row, weight] : side(smaller).output()) {
    poll_interrupts();
    changes->add(row, weight);
  }
  const std::size_t before = output.size();
  join_changes(1 - smaller, *changes, -1, output);
  if (output.size() != before) output.consolidate();
}

void Join::emit(Row left, Row right, Weight weight, Delta& output) {
  if (condition_) {
    poll_interrupts();
    const Verdict verdict = condition_->test(left, right);
    if (verdict == Verdict::failed) count_data_error(weight);
    if (verdict != Verdict::accepted) return;
  }
  builder_.start(left_columns_.size() + right_columns_.size());
  builder_.add_columns(left, left_columns_);
  builder_.add_columns(right, right_columns_);
  output.append(builder_.finish(), weight);
}

}  // namespace live_views::engine
