#include "engine/join/join.hpp"

namespace live_views::engine {
namespace {

/// Takes `changes` out of `rows`. Neither has a row twice.
void subtract(Matches& rows, Matches& changes) {
  const auto by_row = [](const Change& left, const Change& right) { return left.row < right.row; };
  std::ranges::sort(changes, by_row);
  for (Change& row : rows) {
    const auto found = std::ranges::lower_bound(changes, row, by_row);
    if (found != changes.end() && found->row == row.row)
      row.weight -= std::exchange(found->weight, 0);
  }
  for (const Change& change : changes) rows.push_back({change.row, -change.weight});
  std::erase_if(rows, [](const Change& row) { return row.weight == 0; });
}

}  // namespace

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

void Join::join_changes(std::size_t changed, const RowIndex* excluded, Delta& output) {
  Matches matches;
  Matches recent;
  const auto prefetch = [&](std::span<const Row> rows) {
    side(1 - changed).prefetch(rows, probes_[changed]);
  };
  for_each_prepared(side(changed).output(), prefetch, [&](Change change) {
    const auto [row, weight] = change;
    matches.clear();
    side(1 - changed).find(row, probes_[changed], matches);
    if (excluded != nullptr) {
      recent.clear();
      excluded->find(row, probes_[changed], recent);
      if (!recent.empty()) subtract(matches, recent);
    }
    for (const Change& match : matches) {
      const Weight product = multiply(weight, match.weight);
      emit(changed == 0 ? row : match.row, changed == 0 ? match.row : row, product, output);
    }
  });
}

void Join::step(Delta& output) {
  for (std::size_t changed = 0; changed < 2; ++changed) {
    // The second term is empty if the other side has not changed, or if all of this one is new.
    if (side(changed).output().empty()) continue;
    if (side(1 - changed).output().empty() || side(changed).was_empty()) {
      if (!side(1 - changed).is_empty()) join_changes(changed, nullptr, output);
      return;
    }
  }
  const std::size_t smaller = side(0).output().size() < side(1).output().size() ? 0 : 1;
  const std::unique_ptr<RowIndex> changes = make_index(side(smaller).spec());
  for (const auto [row, weight] : side(smaller).output()) {
    poll_interrupts();
    changes->add(row, weight);
  }
  join_changes(smaller, nullptr, output);
  const std::size_t first_term = output.size();
  join_changes(1 - smaller, changes.get(), output);
  // Where both rows of a pair changed, each term has paired a new one with an old one.
  if (first_term != 0 && output.size() != first_term) consolidate_if_mixed(output);
}

void Join::emit(Row left, Row right, Weight weight, Delta& output) {
  if (condition_) {
    poll_interrupts();
    const Verdict verdict = condition_->test(left, right);
    if (verdict == Verdict::failed) count_data_error(weight);
    if (verdict != Verdict::accepted) return;
  }
  output.build(left_columns_.size() + right_columns_.size(), weight, [&](auto& writer) {
    writer.add_columns(left, left_columns_);
    writer.add_columns(right, right_columns_);
  });
}

}  // namespace live_views::engine
