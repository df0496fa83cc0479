#include "engine/window/window.hpp"

#include <bit>

#include "changing_input.hpp"
#include "engine/groups/accumulators.hpp"

namespace live_views::engine::testing {
namespace {

using Kind = FrameBound::Kind;

enum Column : std::uint8_t { kPartition, kKey, kValue, kCount, kStart, kEnd };
/// A sum that includes this value fails.
constexpr std::int64_t kPoison = -1000000;

/// A sorted partition, in which every question is answered by looking at all rows.
class Model {
 public:
  Model(const std::vector<Tuple>& rows, const Frame& frame, const SortColumn& order)
      : rows(rows), frame_(frame), order_(order) {
    for (int index = 0; index < size(); ++index) {
      const bool starts = index > 0 && rows[index][kKey] != rows[index - 1][kKey];
      groups.push_back(index == 0 ? 0 : groups.back() + static_cast<int>(starts));
    }
  }

  int size() const { return static_cast<int>(rows.size()); }
  std::int64_t rows_before_group(int group) const {
    return std::ranges::lower_bound(groups, group) - groups.begin();
  }

  std::vector<Cell> frame_values(int current) const {
    std::vector<Cell> values;
    for (int other = 0; other < size(); ++other) {
      if (beyond(frame_.start, current, other, -1) || beyond(frame_.end, current, other, 1))
        continue;
      if (!is_excluded(current, other)) values.push_back(rows[other][kValue]);
    }
    return values;
  }

  const std::vector<Tuple>& rows;
  std::vector<int> groups;

 private:
  bool beyond(const FrameBound& bound, int current, int other, int side) const {
    if (bound.kind == Kind::unbounded) return false;
    std::int64_t edge = bound.has_offset() ? *rows[current][bound.offset_column] : 0;
    if (bound.kind == Kind::preceding) edge = -edge;
    if (frame_.unit == Frame::Unit::rows) return (other - current - edge) * side > 0;
    const int apart = groups[other] - groups[current];
    if (frame_.unit == Frame::Unit::groups) return (apart - edge) * side > 0;
    if (!rows[other][kKey] || !rows[current][kKey]) return apart * side > 0;
    const std::int64_t distance = *rows[other][kKey] - *rows[current][kKey];
    return ((order_.descending ? -distance : distance) - edge) * side > 0;
  }

  bool is_excluded(int current, int other) const {
    switch (frame_.exclusion) {
      case Frame::Exclusion::current_row: return other == current;
      case Frame::Exclusion::group: return groups[other] == groups[current];
      case Frame::Exclusion::ties: return groups[other] == groups[current] && other != current;
      default: return false;
    }
  }

  const Frame& frame_;
  const SortColumn& order_;
};

struct Subject {
  WindowFunctionPtr function;
  /// Throws `WindowError` for a data error.
  std::function<Cell(const Model&, int)> expected;
};

Cell ratio(std::int64_t part, std::int64_t whole) {
  return std::bit_cast<std::int64_t>(
      whole == 0 ? 0.0 : static_cast<double>(part) / static_cast<double>(whole));
}

Subject ranking_subject(Ranking kind) {
  return {ranking(kind), [kind](const Model& model, int row) -> Cell {
            const int group = model.groups[row];
            switch (kind) {
              case Ranking::row_number: return row + 1;
              case Ranking::rank: return model.rows_before_group(group) + 1;
              case Ranking::dense_rank: return group + 1;
              case Ranking::percent_rank:
                return ratio(model.rows_before_group(group), model.size() - 1);
              default: return ratio(model.rows_before_group(group + 1), model.size());
            }
          }};
}

Subject ntile_subject(std::int64_t buckets) {
  return {ntile(buckets), [buckets](const Model& model, int row) -> Cell {
            std::int64_t bucket = 0;
            for (std::int64_t filled = 0; filled <= row; ++bucket) {
              filled += (model.size() + buckets - 1 - bucket) / buckets;
            }
            return bucket;
          }};
}

Subject neighbour_subject(int direction, CountArgument distance) {
  return {neighbour(kValue, direction, distance, kKey), [=](const Model& model, int row) -> Cell {
            const Cell steps = distance.constant ? distance.constant : model.rows[row][kCount];
            if (!steps) return {};
            const std::int64_t target = row + direction * *steps;
            const bool exists = target >= 0 && target < model.size();
            return exists ? model.rows[target][kValue] : model.rows[row][kKey];
          }};
}

Subject nth_subject(CountArgument number) {
  return {nth_value(kValue, number), [=](const Model& model, int row) -> Cell {
            const Cell nth = number.constant ? number.constant : model.rows[row][kCount];
            const std::vector<Cell> values = model.frame_values(row);
            return nth && *nth <= std::ssize(values) ? values[*nth - 1] : Cell();
          }};
}

Subject last_subject() {
  return {last_value(kValue), [](const Model& model, int row) {
            const std::vector<Cell> values = model.frame_values(row);
            return values.empty() ? Cell() : values.back();
          }};
}

WindowFunctionPtr sum_function() {
  const auto finish = [](void* state, Row /*label*/, RowBuilder& out) {
    const auto sum = static_cast<std::int64_t>(IntegerSum::of(state).sum);
    out.add(Value::of_integer(sum));
    return sum >= 0;
  };
  return sliding_aggregate({std::make_shared<IntegerSum>(kValue), finish}, {kValue});
}

Subject sum_subject() {
  return {sum_function(), [](const Model& model, int row) -> Cell {
            std::int64_t sum = 0;
            for (const Cell value : model.frame_values(row)) sum += value.value_or(0);
            if (sum < 0) throw WindowError();
            return sum;
          }};
}

Subject maximum_subject() {
  const auto finish = [](void* state, Row /*label*/, RowBuilder& out) {
    const SortedRows& values = SortedValues::of(state);
    out.add(values.empty() ? Value::null() : SortedValues::value_of(values.back()));
    return true;
  };
  return {sliding_aggregate({std::make_shared<SortedValues>(SortColumn{kValue}), finish}, {kValue}),
          [](const Model& model, int row) {
            const std::vector<Cell> values = model.frame_values(row);
            return values.empty() ? Cell() : std::ranges::max(values);
          }};
}

/// A checksum that depends on the order of the frame's rows.
Subject delegated_subject(const Frame& frame, const SortColumn& order) {
  const auto checksum = [](const Model& model, int row) -> Cell {
    std::int64_t sum = 0;
    for (const Cell value : model.frame_values(row)) sum = (sum * 31 + value.value_or(7)) % 1000003;
    return sum;
  };
  const auto evaluate = [=](std::span<const Change> slice, Span wanted, Delta& results) {
    std::vector<Tuple> rows;
    for (const auto [row, copies] : slice) rows.insert(rows.end(), copies, unpack(row));
    const Model model(rows, frame, order);
    RowBuilder builder;
    for (auto row = static_cast<int>(wanted.begin); row < wanted.end; ++row) {
      results.append(pack(builder, {checksum(model, row)}), 1);
    }
  };
  return {delegated(evaluate, true), checksum};
}

Frame random_frame(Dice& dice) {
  const auto in_range = [](Value value, Value base, Value offset, bool subtract, bool less) {
    const std::int64_t edge = base.integer() + (subtract ? -offset.integer() : offset.integer());
    return less ? value.integer() <= edge : value.integer() >= edge;
  };
  return {static_cast<Frame::Unit>(dice.below(3)),
          {static_cast<Kind>(dice.below(4)), kStart, in_range},
          {static_cast<Kind>(dice.below(4)), kEnd, in_range},
          static_cast<Frame::Exclusion>(dice.one_in(2) ? 0 : dice.below(4))};
}

Subject random_subject(Dice& dice, const Frame& frame, const SortColumn& order) {
  const CountArgument count{dice.one_in(4) ? Cell() : 1 + dice.below(4), kCount};
  switch (dice.below(10)) {
    case 0: return ranking_subject(static_cast<Ranking>(dice.below(5)));
    case 1: return ntile_subject(1 + dice.below(dice.one_in(4) ? 200 : 9));
    case 2: return neighbour_subject(dice.one_in(2) ? 1 : -1, count);
    case 3: return nth_subject(count);
    case 4: return last_subject();
    case 5: return maximum_subject();
    case 6: return delegated_subject(frame, order);
    default: return sum_subject();
  }
}

struct Scenario {
  explicit Scenario(Dice& dice)
      : frame(random_frame(dice)), order{kKey, nullptr, dice.one_in(2), dice.one_in(2)} {
    if (dice.one_in(6)) {
      limit = {static_cast<Ranking>(dice.below(3)), dice.below(30)};
      subjects.push_back(ranking_subject(limit->ranking));
    }
    while (subjects.empty() || dice.one_in(5))
      subjects.push_back(random_subject(dice, frame, order));
  }

  Window::Plan plan() {
    Window::Plan plan{{{kPartition}}, {order}, {kPartition, kKey, kValue}, {}, limit};
    auto& functions = plan.clauses.emplace_back(Window::Clause{frame}).functions;
    for (Subject& subject : subjects) functions.push_back(std::move(subject.function));
    return plan;
  }

  Bag partition_rows(const std::vector<Tuple>& rows) const {
    const Model model(rows, frame, order);
    Bag bag;
    for (int row = 0; row < model.size(); ++row) {
      if (limit && subjects[0].expected(model, row) > limit->most) break;
      Tuple tuple(rows[row].begin(), rows[row].begin() + kCount);
      for (const Subject& subject : subjects) tuple.push_back(subject.expected(model, row));
      add(bag, tuple, 1);
    }
    return bag;
  }

  /// The rows, and whether some partition fails.
  std::pair<Bag, bool> expected(const std::vector<Tuple>& input) const {
    std::pair<Bag, bool> outcome;
    for (const auto& [partition, rows] : sorted_groups(input, {order})) {
      try {
        outcome.first.merge(partition_rows(rows));
      } catch (const WindowError&) {
        outcome.second = true;
      }
    }
    return outcome;
  }

  Frame frame;
  SortColumn order;
  std::optional<Window::RankLimit> limit;
  std::vector<Subject> subjects;
};

void check_scenario(std::uint64_t seed) {
  Dice dice(seed);
  Scenario scenario(dice);
  const std::size_t keys = dice.one_in(2) ? 25 : 300;
  const Cell start = dice.below(6);
  const Cell end = dice.below(6);
  bool poisoned = false;
  ChangingInput input(dice, [&]() -> Tuple {
    const Cell value = poisoned ? kPoison : dice.nullable_below(6);
    const Cell count = dice.one_in(9) ? Cell() : 1 + dice.below(3);
    return {dice.one_in(15) ? 1 : 0, dice.nullable_below(keys), value, count, start, end};
  });
  const Result result(std::make_shared<Window>(input.source(), scenario.plan()));
  Scheduler scheduler;
  for (int round = 0; round <= 16; ++round) {
    poisoned = round == 12;
    if (round == 0 || round == 16) {
      input.change(scheduler, 90, round == 0 ? 0 : 170);
    } else if (dice.one_in(2)) {
      input.change(scheduler, dice.below(3), dice.below(3));
    } else {
      for (int count = 0; count < 2; ++count) input.update(scheduler, kKey + dice.below(3));
    }
    scheduler.settle();
    const auto [rows, fails] = scenario.expected(input.rows());
    ASSERT_EQ(result.rows(), rows) << "seed " << seed << ", round " << round;
    ASSERT_EQ(result.producer().has_data_errors(), fails) << "seed " << seed;
  }
}

TEST(Window, MatchesTheModelForEveryFunctionAndFrame) {
  const std::size_t state = memory_meter.state;
  for (std::uint64_t seed = 0; seed < 1000 && !HasFailure(); ++seed) check_scenario(seed);
  EXPECT_EQ(memory_meter.state, state);
}

/// Counts the rows for which the operator asks for a result.
class Probe final : public WindowFunction {
 public:
  explicit Probe(int& evaluations) : evaluations_(evaluations) {}
  void mark(Impact& /*impact*/) override {}
  void add_result(PartitionView& /*view*/, Weight /*position*/, RowBuilder& out) override {
    ++evaluations_;
    out.add(Value::null());
  }

 private:
  int& evaluations_;
};

/// After one row with this key is added to 5000 with the keys from 0.
int rows_evaluated(WindowFunctionPtr function, const Frame& frame, std::int64_t key,
                   std::optional<Window::RankLimit> limit = {}) {
  int evaluations = 0;
  Window::Plan plan{{}, {{kKey}}, {kKey}, {}, limit};
  auto& functions = plan.clauses.emplace_back(Window::Clause{frame}).functions;
  functions.push_back(std::move(function));
  functions.push_back(std::make_unique<Probe>(evaluations));
  const auto source = std::make_shared<Source>();
  const Window window(source, std::move(plan));
  Scheduler scheduler;
  RowBuilder builder;
  for (int row = 0; row <= 5000; ++row) {
    source->pending().append(pack(builder, {0, row < 5000 ? row : key, 1, 1, 3, 3}), 1);
    scheduler.notify(*source);
    evaluations = 0;
    if (row >= 4999) scheduler.settle();
  }
  return evaluations;
}

TEST(Window, EvaluatesOnlyRowsNearAChange) {
  const Frame running{Frame::Unit::range, {}, {Kind::current}};
  const Frame moving{Frame::Unit::rows, {Kind::preceding, kStart}, {Kind::following, kEnd}};
  const auto expect_few = [](int evaluations) {
    EXPECT_GT(evaluations, 0);
    EXPECT_LT(evaluations, 25);
  };
  expect_few(rows_evaluated(neighbour(kValue, -1, {1}, {}), running, 2500));
  expect_few(rows_evaluated(nth_value(kValue, {1}), running, 2500));
  expect_few(rows_evaluated(last_value(kValue), running, 2500));
  expect_few(rows_evaluated(ntile(4), running, 2500));
  expect_few(rows_evaluated(sum_function(), moving, 2500));
  expect_few(rows_evaluated(sum_function(), running, 4998));
  expect_few(rows_evaluated(maximum_subject().function, Frame(), 2500));
  expect_few(rows_evaluated(ranking(Ranking::dense_rank), running, 2500));
  expect_few(rows_evaluated(ranking(Ranking::rank), running, 2, {{Ranking::rank, 10}}));
}

}  // namespace
}  // namespace live_views::engine::testing
