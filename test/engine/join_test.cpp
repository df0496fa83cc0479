#include "engine/join/join.hpp"

#include "changing_input.hpp"
#include "engine/join/match.hpp"
#include "engine/join/threshold.hpp"

namespace live_views::engine::testing {
namespace {

constexpr std::uint64_t kJoinSeeds = 120;
constexpr int kJoinRounds = 15;

/// Rows are a key and two numbers. Fails where both second numbers are 3.
Verdict judge(const Tuple& left, const Tuple& right) {
  if (left[2] == 3 && right[2] == 3) return Verdict::failed;
  return left[2] != right[2] ? Verdict::accepted : Verdict::rejected;
}

class Judge final : public Condition {
 public:
  Verdict test(Row left, Row right) override { return judge(unpack(left), unpack(right)); }
};

void stir(Dice& dice, Scheduler& scheduler, ChangingInput& input) {
  if (dice.one_in(4)) return;
  const std::size_t most = dice.one_in(4) ? 40 : 4;
  input.change(scheduler, dice.below(most), dice.one_in(10) ? 1000 : dice.below(most / 2));
  input.update(scheduler, dice.below(3));
}

/// Two inputs, and a random choice of key, bounds and condition between them.
struct JoinCase {
  explicit JoinCase(std::uint64_t seed) : dice(seed) {
    if (!dice.one_in(4)) left_spec.key = right_spec.key = {{0, dice.one_in(2)}};
    for (std::int64_t bounds = dice.below(3); bounds > 0; --bounds) {
      const bool above = dice.one_in(2);
      const bool strict = dice.one_in(2);
      left_spec.bounds.push_back({dice.one_in(2) ? 1U : 2U, above, strict});
      right_spec.bounds.push_back({dice.one_in(2) ? 1U : 2U, !above, strict});
    }
    left_rows = std::make_shared<MemoryArrangement>(left.source(), left_spec);
    right_rows = std::make_shared<MemoryArrangement>(right.source(), right_spec);
  }

  Tuple random_row() {
    return {dice.nullable_below(4), dice.nullable_below(9), dice.nullable_below(9)};
  }
  std::unique_ptr<Condition> condition() const {
    return has_condition ? std::make_unique<Judge>() : nullptr;
  }

  void change() {
    stir(dice, scheduler, left);
    stir(dice, scheduler, right);
    scheduler.settle();
  }

  Verdict verdict(const Tuple& one, const Tuple& other) const {
    for (const KeyColumn& key : left_spec.key) {
      if (one[0] != other[0] || (!one[0] && !key.matches_null)) return Verdict::rejected;
    }
    for (std::size_t index = 0; index < left_spec.bounds.size(); ++index) {
      const Bound& bound = left_spec.bounds[index];
      const Cell own = one[bound.column];
      const Cell limit = other[right_spec.bounds[index].column];
      if (!own || !limit || (own == limit ? bound.strict : (own > limit) != bound.above)) {
        return Verdict::rejected;
      }
    }
    return has_condition ? judge(one, other) : Verdict::accepted;
  }

  Dice dice;
  bool has_condition = dice.one_in(2);
  ChangingInput left{dice, [this] { return random_row(); }};
  ChangingInput right{dice, [this] { return random_row(); }};
  IndexSpec left_spec;
  IndexSpec right_spec;
  ArrangementPtr left_rows;
  ArrangementPtr right_rows;
  Scheduler scheduler;
};

TEST(HashIndex, KeepsFewAndManyRowsOfAKey) {
  const std::size_t state_before = memory_meter.state;
  for (const std::size_t width : {2, 40, 300}) {
    Dice dice(width);
    RowBuilder builder;
    const std::unique_ptr<RowIndex> index = make_hash_index({{{0}}});
    std::map<Cell, Bag> model;
    const auto change = [&](Tuple tuple, Weight weight) {
      Bag& expected = model[tuple[0]];
      add(expected, tuple, weight);
      const Row row = pack(builder, tuple);
      index->add(row, weight);
      EXPECT_EQ(index->weight_of(row), expected.contains(tuple) ? expected.at(tuple) : 0);
      Matches matches;
      index->find(row, {{0}}, matches);
      Bag found;
      for (const Change& match : matches) found.emplace(unpack(match.row), match.weight);
      EXPECT_EQ(matches.size(), expected.size());
      EXPECT_EQ(found, expected);
    };
    for (std::size_t count = 0; count < 6000 / width; ++count) {
      const std::int64_t key = dice.below(4);
      Tuple tuple(width, key);
      tuple.back() = dice.below(1 + key * key * 10);
      change(tuple, dice.one_in(3) ? -1 : 1);
    }
    for (auto& [key, bag] : model) {
      while (!bag.empty()) change(bag.begin()->first, -bag.begin()->second);
    }
    EXPECT_TRUE(index->empty());
  }
  EXPECT_EQ(memory_meter.state, state_before);
}

TEST(HashIndex, TakesAtMost48BytesARowBesidesItsColumns) {
  constexpr std::int64_t kRows = 20'000;
  for (const std::int64_t rows_of_key : {2, 10, 100, 20'000}) {
    RowBuilder builder;
    const std::size_t state_before = memory_meter.state;
    const std::unique_ptr<RowIndex> index = make_hash_index({{{0}}});
    for (std::int64_t row = 0; row < kRows; ++row)
      index->add(pack(builder, {row / rows_of_key, row}), 1);
    EXPECT_LE(memory_meter.state - state_before, kRows * (48 + 2 * sizeof(Word))) << rows_of_key;
  }
}

TEST(Join, MatchesNestedLoopsAndHealsFromErrors) {
  const std::size_t state = memory_meter.state;
  for (std::uint64_t seed = 0; seed < kJoinSeeds; ++seed) {
    JoinCase join(seed);
    const Result result(std::make_shared<Join>(join.left_rows, join.right_rows, Columns{0, 2},
                                               Columns{1}, join.condition()));
    for (int round = 0; round < kJoinRounds; ++round) {
      join.change();
      Bag expected;
      bool fails = false;
      for (const Tuple& one : join.left.rows()) {
        for (const Tuple& other : join.right.rows()) {
          const Verdict verdict = join.verdict(one, other);
          fails = fails || verdict == Verdict::failed;
          if (verdict == Verdict::accepted) add(expected, {one[0], one[2], other[1]}, 1);
        }
      }
      ASSERT_EQ(result.rows(), expected) << "seed " << seed;
      ASSERT_EQ(result.producer().has_data_errors(), fails) << "seed " << seed;
    }
  }
  EXPECT_EQ(memory_meter.state, state);
}

TEST(Join, JoinsAnArrangementToItself) {
  Dice dice(1);
  ChangingInput input(dice, [&]() -> Tuple { return {dice.below(5), dice.below(5), 0}; });
  const auto rows = std::make_shared<MemoryArrangement>(input.source(), IndexSpec{{{0}}});
  const Result result(std::make_shared<Join>(rows, rows, Columns{1}, Columns{1}, nullptr));
  Scheduler scheduler;
  for (int round = 0; round < 10 * kJoinRounds; ++round) {
    stir(dice, scheduler, input);
    scheduler.settle();
    Bag expected;
    for (const Tuple& one : input.rows()) {
      for (const Tuple& other : input.rows()) {
        if (one[0] == other[0]) add(expected, {one[1], other[1]}, 1);
      }
    }
    ASSERT_EQ(result.rows(), expected);
  }
}

OperatorPtr make_match(const JoinCase& join, MatchKind kind) {
  if (!join.has_condition && join.left_spec.bounds.empty()) {
    return std::make_shared<KeyMatch>(join.left_rows, join.right.source(), join.right_spec, kind,
                                      Columns{1});
  }
  return std::make_shared<CountingMatch>(join.left_rows, join.right_rows, kind, Columns{1},
                                         join.condition());
}

TEST(Match, MatchesNestedLoopsAndHealsFromErrors) {
  const std::size_t state = memory_meter.state;
  for (std::uint64_t seed = 0; seed < 3 * kJoinSeeds; ++seed) {
    JoinCase join(seed);
    const auto kind = static_cast<MatchKind>(seed % 3);
    const Result result(make_match(join, kind));
    for (int round = 0; round < kJoinRounds; ++round) {
      join.change();
      Bag expected;
      bool fails = false;
      for (const Tuple& one : join.left.rows()) {
        bool matched = false;
        for (const Tuple& other : join.right.rows()) {
          matched = matched || join.verdict(one, other) == Verdict::accepted;
          fails = fails || join.verdict(one, other) == Verdict::failed;
        }
        if (kind == MatchKind::mark) {
          add(expected, {one[1], matched ? 1 : 0}, 1);
        } else if (matched == (kind == MatchKind::semi)) {
          add(expected, {one[1]}, 1);
        }
      }
      ASSERT_EQ(result.rows(), expected) << "seed " << seed;
      ASSERT_EQ(result.producer().has_data_errors(), fails) << "seed " << seed;
    }
  }
  EXPECT_EQ(memory_meter.state, state);
}

/// The second input of a `Threshold`: one row for each key.
class Bounds {
 public:
  const std::shared_ptr<Source>& source() const { return source_; }
  Cell of(const Tuple& key) const {
    return rows_.contains(key) ? rows_.at(key)[key.size()] : Cell();
  }

  /// Without values, the key loses its row.
  void set(Scheduler& scheduler, const Tuple& key, const Tuple& values) {
    if (auto old = rows_.extract(key)) send(scheduler, old.mapped(), -1);
    if (values.empty()) return;
    Tuple& row = rows_[key] = key;
    row.insert(row.end(), values.begin(), values.end());
    send(scheduler, row, 1);
  }

 private:
  void send(Scheduler& scheduler, const Tuple& row, Weight weight) {
    source_->pending().append(pack(builder_, row), weight);
    scheduler.notify(*source_);
    scheduler.advance();
  }

  std::shared_ptr<Source> source_ = std::make_shared<Source>();
  std::map<Tuple, Tuple> rows_;
  RowBuilder builder_;
};

Cell compare_cells(Comparator comparator, Cell value, Cell bound) {
  if (!value || !bound) return {};
  const std::array results{
      value<bound, value <= bound, value == bound, value >= bound, value> bound, value != bound};
  return results.at(static_cast<std::size_t>(comparator)) ? 1 : 0;
}

TEST(Threshold, FollowsBoundsThatMoveAndVanish) {
  for (std::uint64_t seed = 0; seed < kJoinSeeds; ++seed) {
    Dice dice(seed);
    ChangingInput input(dice, [&]() -> Tuple {
      return {dice.nullable_below(3), dice.nullable_below(9), dice.below(2)};
    });
    Bounds bounds;
    const ThresholdSpec spec{.key = {0},
                             .value = 1,
                             .comparator = static_cast<Comparator>(seed % 6),
                             .columns = {1, 2},
                             .marks = dice.one_in(2)};
    const Result result(std::make_shared<Threshold>(input.source(), bounds.source(), spec));
    Scheduler scheduler;
    for (int round = 0; round < 2 * kJoinRounds; ++round) {
      bounds.set(scheduler, {dice.nullable_below(3)},
                 dice.one_in(6) ? Tuple() : Tuple{dice.nullable_below(9)});
      stir(dice, scheduler, input);
      scheduler.settle();
      Bag expected;
      for (const Tuple& row : input.rows()) {
        const Cell passed = compare_cells(spec.comparator, row[1], bounds.of({row[0]}));
        if (spec.marks) {
          add(expected, {row[1], row[2], passed}, 1);
        } else if (passed == 1) {
          add(expected, {row[1], row[2]}, 1);
        }
      }
      ASSERT_EQ(result.rows(), expected) << "seed " << seed;
    }
  }
}

void follow_the_clock(Comparator comparator, bool marks) {
  constexpr std::int64_t kWindow = 10;
  Dice dice(1);
  std::int64_t now = 0;
  ChangingInput input(dice, [&]() -> Tuple { return {now - dice.below(2 * kWindow)}; });
  Bounds bounds;
  const ThresholdSpec spec{.key = {},
                           .value = 0,
                           .comparator = comparator,
                           .columns = {0},
                           .marks = marks,
                           .expires = true};
  const Result result(std::make_shared<Threshold>(input.source(), bounds.source(), spec));
  Scheduler scheduler;
  std::int64_t early_state = 0;
  for (; now < 20 * kWindow; ++now) {
    bounds.set(scheduler, {}, {now - kWindow, now - kWindow - 2});
    input.change(scheduler, 5, 1);
    scheduler.settle();
    Bag expected;
    for (const Tuple& row : input.rows()) {
      const Cell passed = compare_cells(comparator, row[0], now - kWindow);
      if (marks || passed == 1) add(expected, marks ? Tuple{row[0], passed} : row, 1);
    }
    ASSERT_EQ(result.rows(), expected);
    if (now == 3 * kWindow) early_state = result.producer().statistics().state_bytes;
  }
  EXPECT_LT(result.producer().statistics().state_bytes, 2 * early_state);

  bounds.set(scheduler, {}, {0, 0});
  scheduler.settle();
  EXPECT_THROW(result.rows(), std::runtime_error) << "forgotten rows cannot come back";
}

TEST(Threshold, ForgetsRowsBehindTheHorizon) {
  for (int kind = 0; kind < 12; ++kind)
    follow_the_clock(static_cast<Comparator>(kind % 6), kind >= 6);
}

}  // namespace
}  // namespace live_views::engine::testing
