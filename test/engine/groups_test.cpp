#include <set>

#include "changing_input.hpp"
#include "engine/groups/accumulators.hpp"
#include "engine/groups/aggregate.hpp"
#include "engine/groups/extremes.hpp"
#include "engine/groups/set_operation.hpp"
#include "engine/groups/top_k.hpp"

namespace live_views::engine::testing {
namespace {

constexpr std::uint64_t kSeeds = 60;
constexpr int kRounds = 25;

/// Numbers are equal if they have the same tens, as 1.0 and 1.00 are. Hashes often collide.
class SameTens final : public Equivalence {
 public:
  Word hash(Value value) const override { return value.word() / 20; }
  bool equal(Value left, Value right) const override {
    return left.word() / 10 == right.word() / 10;
  }
};

GroupColumn by_tens(std::size_t column) { return {column, std::make_shared<SameTens>()}; }
Cell tens(Cell cell) { return cell ? Cell(*cell / 10) : Cell(); }

/// Grows, churns, and now and then empties the input.
void churn(Dice& dice, Scheduler& scheduler, ChangingInput& input) {
  const std::size_t most = dice.one_in(4) ? 80 : 4;
  input.change(scheduler, dice.below(most), dice.one_in(12) ? 1000 : dice.below(most / 2));
}

AggregateFunction sum_of(AccumulatorPtr accumulator, std::int64_t failing_sum = -1) {
  return {std::move(accumulator), [=](void* state, Row /*label*/, RowBuilder& out) {
            const auto sum = static_cast<std::int64_t>(IntegerSum::of(state).sum);
            out.add(Value::of_integer(sum));
            return sum % 5 != failing_sum;
          }};
}

/// The key, the filtered sum, the distinct sum and the maximum.
Tuple summarize(const std::vector<Tuple>& rows) {
  Tuple summary{rows[0][0], 0, 0, Cell()};
  std::map<Cell, Cell> least_of_tens;
  for (const Tuple& row : rows) {
    summary[0] = std::min(summary[0], row[0]);
    if (!row[1]) continue;
    if (row[2] == 1) *summary[1] += *row[1];
    Cell& least = least_of_tens.try_emplace(tens(row[1]), row[1]).first->second;
    least = std::min(least, row[1]);
    summary[3] = std::max(summary[3], row[1]);
  }
  for (const auto& [kind, least] : least_of_tens) *summary[2] += *least;
  return summary;
}

Aggregate::Plan summary_plan() {
  const auto maximum = [](void* state, Row /*label*/, RowBuilder& out) {
    const SortedRows& values = SortedValues::of(state);
    out.add(values.empty() ? Value::null() : SortedValues::value_of(values.back()));
    return true;
  };
  return {.key = {by_tens(0)},
          .functions = {sum_of(filtered(std::make_shared<IntegerSum>(1), 2), 4),
                        sum_of(distinct(std::make_shared<IntegerSum>(0), by_tens(1))),
                        {std::make_shared<SortedValues>(SortColumn{1}), maximum}}};
}

TEST(Extremes, FollowValuesThatLeaveFromEitherEndOrTheMiddle) {
  struct ByValue final : Ordering {
    int compare(Value left, Value right) const override {
      return static_cast<int>(left.integer() - right.integer());
    }
  };
  const std::size_t state_before = memory_meter.state;
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    Extremes extremes({0, std::make_shared<ByValue>()});
    ExtremesState state;
    std::multiset<std::int64_t> model;
    RowBuilder builder;
    const auto change = [&](std::int64_t value, Weight weight) {
      extremes.add(&state, pack(builder, {value}), weight);
    };
    for (std::size_t insertions = 1500; insertions > 0 || !model.empty();) {
      if (insertions > 0 && !dice.one_in(4)) {
        change(*model.insert(dice.below(seed % 2 == 0 ? 300 : 100'000)), 1);
        --insertions;
      } else if (!model.empty()) {
        const std::array places{std::int64_t{0}, std::ssize(model) - 1, dice.below(model.size())};
        change(model.extract(std::next(model.begin(), places.at(seed % 3))).value(), -1);
      }
      // A retraction may come before its insertion.
      const std::int64_t passing = dice.below(100'000);
      change(passing, -1);
      change(passing, 1);
      ASSERT_EQ(extremes.extreme(&state, false),
                model.empty() ? Value::null() : Value::of_integer(*model.begin()));
      ASSERT_EQ(extremes.extreme(&state, true),
                model.empty() ? Value::null() : Value::of_integer(*model.rbegin()));
    }
  }
  EXPECT_EQ(memory_meter.state, state_before);
}

TEST(Aggregate, MatchesTheModelAndHealsFromErrors) {
  const std::size_t state = memory_meter.state;
  for (std::uint64_t seed = 0; seed < kSeeds; ++seed) {
    Dice dice(seed);
    ChangingInput input(dice, [&]() -> Tuple {
      return {dice.nullable_below(50), dice.nullable_below(90), dice.nullable_below(2)};
    });
    const Result result(std::make_shared<Aggregate>(input.source(), nullptr, summary_plan()));
    Scheduler scheduler;
    for (int round = 0; round < kRounds; ++round) {
      churn(dice, scheduler, input);
      scheduler.settle();
      std::map<Cell, std::vector<Tuple>> groups;
      for (const Tuple& row : input.rows()) groups[tens(row[0])].push_back(row);
      Bag expected;
      for (const auto& [key, rows] : groups) {
        if (const Tuple summary = summarize(rows); *summary[1] % 5 != 4) add(expected, summary, 1);
      }
      ASSERT_EQ(result.rows(), expected) << "seed " << seed;
      ASSERT_EQ(result.producer().has_data_errors(), expected.size() < groups.size());
    }
  }
  EXPECT_EQ(memory_meter.state, state);
}

TEST(Aggregate, RequiredGroupsExistWithoutRows) {
  Dice dice(1);
  ChangingInput input(dice, [&]() -> Tuple { return {dice.below(9), dice.below(5)}; });
  ChangingInput required(dice, [&]() -> Tuple { return {dice.nullable_below(200)}; });
  const Aggregate::Plan plan{.key = {{0}}, .functions = {sum_of(std::make_shared<IntegerSum>(1))}};
  const Result result(std::make_shared<Aggregate>(input.source(), required.source(), plan));
  Scheduler scheduler;
  for (int round = 0; round < 4 * kRounds; ++round) {
    churn(dice, scheduler, input);
    churn(dice, scheduler, required);
    scheduler.settle();
    std::map<Cell, std::int64_t> sums;
    for (const Tuple& row : required.rows()) sums[row[0]] = 0;
    for (const Tuple& row : input.rows()) sums[row[0]] += *row[1];
    Bag expected;
    for (const auto& [key, sum] : sums) add(expected, {key, sum}, 1);
    ASSERT_EQ(result.rows(), expected);
  }
}

Bag combine(const std::vector<Tuple>& left, const std::vector<Tuple>& right,
            SetOperation::Kind kind, bool all) {
  std::map<Cell, std::multiset<Tuple>> classes;
  for (const Tuple& row : left) classes[tens(row[0])].insert(row);
  Bag bag;
  for (const auto& [key, rows] : classes) {
    const Weight here = all ? std::ssize(rows) : 1;
    const Weight there = std::ranges::count(right, key, [](auto& row) { return tens(row[0]); });
    const Weight copies = kind == SetOperation::Kind::except ? here - there : std::min(here, there);
    if (copies > 0) add(bag, *rows.begin(), copies);
  }
  return bag;
}

TEST(SetOperation, MatchesTheModel) {
  for (std::uint64_t seed = 0; seed < kSeeds; ++seed) {
    Dice dice(seed);
    const auto make_row = [&]() -> Tuple { return {dice.nullable_below(300)}; };
    ChangingInput left(dice, make_row);
    ChangingInput right(dice, make_row);
    const auto kind = static_cast<SetOperation::Kind>(seed % 2);
    const bool all = seed % 4 < 2;
    const Result result(std::make_shared<SetOperation>(left.source(), right.source(),
                                                       GroupKey{by_tens(0)}, kind, all));
    Scheduler scheduler;
    for (int round = 0; round < kRounds; ++round) {
      churn(dice, scheduler, left);
      churn(dice, scheduler, right);
      scheduler.settle();
      ASSERT_EQ(result.rows(), combine(left.rows(), right.rows(), kind, all)) << "seed " << seed;
    }
  }
}

Bag top_rows(const std::vector<Tuple>& input, const TopK::Plan& plan) {
  Bag bag;
  for (const auto& [key, rows] : sorted_groups(input, plan.order)) {
    const std::int64_t offset = *plan.offset.constant;
    const std::int64_t limit = rows[0][*plan.limit.column].value_or(std::ssize(rows));
    for (std::int64_t index = offset; limit > 0 && index < std::ssize(rows); ++index) {
      if (index >= offset + limit &&
          (plan.ties.empty() || rows[index][1] != rows[offset + limit - 1][1])) {
        break;
      }
      add(bag, rows[index], 1);
    }
  }
  return bag;
}

Weight distance(Bag left, const Bag& right) {
  for (const auto& [row, weight] : right) add(left, row, -weight);
  return std::ssize(left);
}

TEST(TopK, MatchesTheModelAndEmitsOnlyTheDifference) {
  for (std::uint64_t seed = 0; seed < 3 * kSeeds; ++seed) {
    Dice dice(seed);
    // The first column is both the group and its limit.
    ChangingInput input(dice, [&]() -> Tuple {
      const Cell limit = dice.one_in(40) ? -1 : dice.nullable_below(4);
      return {limit, dice.nullable_below(15), dice.below(3)};
    });
    const SortKey order{{1, nullptr, dice.one_in(2), dice.one_in(2)}};
    const TopK::Plan plan{
        {{0}}, order, {{}, dice.below(3)}, {0}, dice.one_in(2) ? order : SortKey()};
    const Result result(std::make_shared<TopK>(input.source(), plan));
    Scheduler scheduler;
    Bag before;
    for (int round = 0; round < kRounds; ++round) {
      const std::uint64_t emitted = result.producer().statistics().changes;
      churn(dice, scheduler, input);
      scheduler.settle();
      ASSERT_EQ(result.rows(), top_rows(input.rows(), plan)) << "seed " << seed;
      ASSERT_EQ(result.producer().statistics().changes - emitted, distance(before, result.rows()));
      before = result.rows();
      ASSERT_EQ(result.producer().has_data_errors(),
                std::ranges::any_of(input.rows(), [](auto& row) { return row[0] == -1; }));
    }
  }
}

}  // namespace
}  // namespace live_views::engine::testing
