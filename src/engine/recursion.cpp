#include "engine/recursion.hpp"

namespace live_views::engine {

/// Files the recursive term's rows under the next depth.
class Recursion::Feedback final : public Operator {
 public:
  Feedback(OperatorPtr result, std::map<Depth, Level>& levels)
      : Operator({std::move(result)}), levels_(levels) {}
  std::string name() const override { return "Next Iteration"; }
  std::string cost() const override { return "constant"; }

 private:
  void step(Delta& /*output*/) override {
    for (const auto [row, weight] : input(0).output()) {
      const std::size_t width = row.columns() - 1;
      builder_.start(width);
      for (std::size_t column = 0; column < width; ++column) builder_.add(row[column]);
      levels_[row[width].integer() + 1].changes.append(builder_.finish(), weight);
    }
  }

  std::map<Depth, Level>& levels_;
  RowBuilder builder_;
};

std::size_t Recursion::Equality::operator()(Row row) const {
  Word hash = 0;
  for (const auto& [column, equivalence] : key) {
    const Value value = row[column];
    hash =
        mix_hash(hash, equivalence && !value.is_null() ? equivalence->hash(value) : value.hash());
  }
  return hash;
}

bool Recursion::Equality::operator()(Row left, Row right) const {
  return std::ranges::all_of(key, [&](const GroupColumn& part) {
    return part.equal(left[part.column], right[part.column]);
  });
}

Recursion::Recursion(std::vector<OperatorPtr> inputs, LoopBody body,
                     const std::optional<GroupKey>& distinct, bool shows_depth)
    : Operator(std::move(inputs)),
      body_(std::move(body)),
      distinct_(distinct.has_value()),
      shows_depth_(shows_depth),
      candidates_(0, Equality{distinct.value_or(GroupKey())},
                  Equality{distinct.value_or(GroupKey())}),
      operators_(operators_under(std::make_shared<Feedback>(body_.result, levels_))) {}

std::vector<const Operator*> Recursion::nested() const {
  std::vector<const Operator*> nested;
  for (const OperatorPtr& node : operators_) nested.push_back(node.get());
  return nested;
}

void Recursion::step(Delta& /*output*/) {
  if (!input(0).output().empty()) levels_[0].changes.append(input(0).output());
  for (std::size_t index = 0; index < body_.imports.size(); ++index) {
    const Delta& changes = input(index + 1).output();
    if (changes.empty()) continue;
    body_.imports[index]->pending().append(changes);
    scheduler_.notify(*body_.imports[index]);
  }
  run_body(false);
}

void Recursion::settle(Delta& output) {
  run_body(true);
  while (!levels_.empty()) {
    auto level = levels_.extract(levels_.begin());
    repair(level.key(), level.mapped(), output);
    if (body_.working_table->pending().empty()) continue;
    if (level.key() > kMaxDepth) {
      throw std::length_error("recursive query has not ended after " + std::to_string(kMaxDepth) +
                              " iterations");
    }
    scheduler_.notify(*body_.working_table);
    run_body(true);
  }
  consolidate_if_mixed(output);
  const bool errors = std::ranges::any_of(operators_, &Operator::has_data_errors);
  if (errors != std::exchange(body_has_errors_, errors)) count_data_error(errors ? 1 : -1);
}

void Recursion::run_body(bool settling) {
  settling ? scheduler_.settle() : scheduler_.advance();
  for (const OperatorPtr& node : operators_) {
    if (node->failure()) std::rethrow_exception(node->failure());
  }
}

void Recursion::repair(Depth depth, Level& level, Delta& output) {
  level.changes.consolidate();
  if (!distinct_) {
    for (const Change change : level.changes) publish(depth, change, output);
    return;
  }
  for (const Change change : level.changes) count(depth, change);
  for (const Change change : level.changes) choose(depth, change.row, output);
  for (const Change change : level.reviews) choose(depth, change.row, output);
}

void Recursion::count(Depth depth, Change change) {
  poll_interrupts();
  auto found = candidates_.find(change.row);
  if (found == candidates_.end()) {
    found = candidates_.emplace(OwnedRow(change.row), Candidates()).first;
  }
  auto& derivations = found->second.derivations;
  const auto place = std::ranges::partition_point(derivations, [&](const Derivation& known) {
    return known.depth != depth ? known.depth < depth : known.row.row() < change.row;
  });
  if (place == derivations.end() || place->depth != depth || place->row.row() != change.row) {
    derivations.insert(place, {depth, OwnedRow(change.row), change.weight});
  } else if ((place->count += change.weight) == 0) {
    derivations.erase(place);
  }
}

void Recursion::choose(Depth depth, Row row, Delta& output) {
  const auto found = candidates_.find(row);
  if (found == candidates_.end()) return;
  auto& [derivations, chosen] = found->second;
  const Derivation* least = derivations.empty() ? nullptr : &derivations.front();
  if (chosen) {
    if (least != nullptr && least->depth == chosen->depth && least->row.row() == chosen->row)
      return;
    publish(chosen->depth, {chosen->row, -1}, output);
    chosen.reset();
  }
  if (least == nullptr) {
    candidates_.erase(found);
  } else if (least->depth > depth) {
    // Deeper counts are not repaired yet, and may rest on the row that has just gone.
    levels_[least->depth].reviews.append(row, 1);
  } else {
    chosen = *least;
    publish(least->depth, {least->row, 1}, output);
  }
}

void Recursion::publish(Depth depth, Change change, Delta& output) {
  builder_.start(change.row.columns() + 1);
  builder_.add_all(change.row);
  builder_.add(Value::of_integer(depth));
  const Row with_depth = builder_.finish();
  output.append(shows_depth_ ? with_depth : change.row, change.weight);
  body_.working_table->pending().append(with_depth, change.weight);
}

}  // namespace live_views::engine
