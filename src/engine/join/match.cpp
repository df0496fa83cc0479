#include "engine/join/match.hpp"

#include <numeric>

namespace live_views::engine {
namespace {

RowCounts netted(const Delta& changes) {
  RowCounts rows;
  for (const auto [row, weight] : changes) {
    poll_interrupts();
    rows.add(row, weight);
  }
  return rows;
}

}  // namespace

std::string Match::name() const {
  if (kind_ == MatchKind::mark) return "Mark Join";
  return kind_ == MatchKind::semi ? "Semi Join" : "Anti Join";
}

void Match::emit(Row row, bool matched, Weight weight, Delta& output) {
  const bool marks = kind_ == MatchKind::mark;
  if (!marks && matched != (kind_ == MatchKind::semi)) return poll_interrupts();
  output.build(columns_.size() + (marks ? 1 : 0), weight, [&](auto& writer) {
    writer.add_columns(row, columns_);
    if (marks) writer.add(Value::of_integer(matched ? 1 : 0));
  });
}

void Match::flip(Change change, bool matched, Delta& output) {
  emit(change.row, !matched, -change.weight, output);
  emit(change.row, matched, change.weight, output);
}

KeyMatch::KeyMatch(const ArrangementPtr& left, OperatorPtr right, IndexSpec right_spec,
                   MatchKind kind, Columns columns)
    : Match(left, std::move(right), kind, std::move(columns)),
      right_spec_(std::move(right_spec)),
      left_key_(left->spec().key_columns()),
      right_key_(right_spec_.key_columns()),
      key_probe_{Columns(right_key_.size())} {
  std::iota(key_probe_.key.begin(), key_probe_.key.end(), 0);
}

void KeyMatch::step(Delta& output) {
  // Left changes meet the old counts, and the flips below then cover the new left rows too.
  for (const auto [row, weight] : left().output()) {
    emit(row, counts_.weight_of(key_.project(row, left_key_)) != 0, weight, output);
  }
  const std::size_t from_left = output.size();
  apply_right_changes(output);
  if (!left().output().empty() && output.size() != from_left) consolidate_if_mixed(output);
}

void KeyMatch::apply_right_changes(Delta& output) {
  Delta keys;
  for (const auto [row, weight] : input(1).output()) {
    if (right_spec_.can_match(row)) keys.append(key_.project(row, right_key_), weight);
  }
  consolidate_if_mixed(keys);
  Matches matches;
  for (const auto [key, weight] : keys) {
    poll_interrupts();
    const Weight count = counts_.add(key, weight);
    if (count != 0 && count != weight) continue;
    matches.clear();
    left().find(key, key_probe_, matches);
    for (const Change& match : matches) flip(match, count != 0, output);
  }
}

CountingMatch::CountingMatch(const ArrangementPtr& left, const ArrangementPtr& right,
                             MatchKind kind, Columns columns, std::unique_ptr<Condition> condition)
    : Match(left, right, kind, std::move(columns)),
      left_probe_(Probe::from(left->spec())),
      right_probe_(Probe::from(right->spec())),
      condition_(std::move(condition)) {}

void CountingMatch::step(Delta& output) {
  const RowCounts changed_left = netted(left().output());
  if (!left().is_empty()) {
    for (const auto& [row, weight] : netted(right().output())) {
      apply_right_change({row, weight}, changed_left, output);
    }
  }
  for (const auto& [row, weight] : changed_left) apply_left_change({row, weight}, output);
  consolidate_if_mixed(output);
}

void CountingMatch::apply_right_change(Change change, const RowCounts& changed_left,
                                       Delta& output) {
  const Weight weight = right().weight_of(change.row);
  if (weight != 0 && weight != change.weight) return;
  if (!right().spec().can_match(change.row)) return;
  const Weight sign = weight == 0 ? -1 : 1;
  Matches matches;
  left().find(change.row, right_probe_, matches);
  for (const Change& match : matches) {
    if (changed_left.weight_of(match.row) != 0) continue;
    const Tally pair = judge(match.row, change.row);
    if (pair.partners == 0 && pair.failures == 0) continue;
    const Tally before = tally_of(match.row);
    const Tally after{before.partners + sign * pair.partners,
                      before.failures + sign * pair.failures};
    retally(match, before, after, output);
  }
}

void CountingMatch::apply_left_change(Change change, Delta& output) {
  const Tally before = tally_of(change.row);
  emit(change.row, before.partners != 0, change.weight, output);
  count_data_error(change.weight * before.failures);

  const Weight weight = left().weight_of(change.row);
  Matches matches;
  if (weight != 0) right().find(change.row, left_probe_, matches);
  Tally after;
  for (const Change& match : matches) {
    const Tally pair = judge(change.row, match.row);
    after.partners += pair.partners;
    after.failures += pair.failures;
  }
  retally({change.row, weight}, before, after, output);
}

CountingMatch::Tally CountingMatch::judge(Row left, Row right) {
  poll_interrupts();
  const Verdict verdict = condition_ ? condition_->test(left, right) : Verdict::accepted;
  return {verdict == Verdict::accepted ? 1 : 0, verdict == Verdict::failed ? 1 : 0};
}

void CountingMatch::retally(Change left, Tally before, Tally after, Delta& output) {
  if ((before.partners != 0) != (after.partners != 0)) flip(left, after.partners != 0, output);
  count_data_error(left.weight * (after.failures - before.failures));
  const bool kept = after.partners != 0 || after.failures != 0;
  const auto found = tallies_.find(left.row);
  if (found == tallies_.end()) {
    if (kept) tallies_.emplace(OwnedRow(left.row), after);
  } else if (kept) {
    found->second = after;
  } else {
    tallies_.erase(found);
  }
}

CountingMatch::Tally CountingMatch::tally_of(Row row) const {
  const auto found = tallies_.find(row);
  return found == tallies_.end() ? Tally{} : found->second;
}

}  // namespace live_views::engine
