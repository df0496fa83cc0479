#include "engine/recursion.hpp"

#include <set>

#include "changing_input.hpp"
#include "engine/join/join.hpp"

namespace live_views::engine::testing {
namespace {

constexpr std::size_t kVertices = 12;

/// The vertices that edges lead to from the roots.
struct Walk {
  Walk(std::uint64_t seed, bool distinct, bool shows_depth, bool has_cycles)
      : dice(seed), edges(dice, [this, has_cycles]() -> Tuple {
          const std::int64_t from = dice.below(kVertices);
          return {from, has_cycles ? dice.below(kVertices) : from + 1 + dice.below(4)};
        }) {
    LoopBody body{std::make_shared<Source>(), {std::make_shared<Source>()}, nullptr};
    const IndexSpec by_vertex{{{0}}};
    body.result =
        std::make_shared<Join>(std::make_shared<MemoryArrangement>(body.imports[0], by_vertex),
                               std::make_shared<MemoryArrangement>(body.working_table, by_vertex),
                               Columns{1}, Columns{1}, nullptr);
    result.emplace(std::make_shared<Recursion>(
        std::vector<OperatorPtr>{roots.source(), edges.source()}, body,
        distinct ? std::optional(GroupKey{{0}}) : std::nullopt, shows_depth));
  }

  void change() {
    roots.change(scheduler, dice.below(2), dice.below(2));
    edges.change(scheduler, dice.below(4), dice.below(edges.rows().size() / 4 + 2));
    scheduler.settle();
  }

  /// PostgreSQL's way: one working table after another.
  Bag iterate(bool distinct, bool shows_depth) const {
    Bag rows;
    std::set<Cell> seen;
    Bag working;
    for (const Tuple& root : roots.rows()) add(working, root, 1);
    for (std::int64_t depth = 0; !working.empty(); ++depth) {
      for (const auto& [row, copies] : std::exchange(working, {})) {
        if (distinct && !seen.insert(row[0]).second) continue;
        add(rows, shows_depth ? Tuple{row[0], depth} : row, distinct ? 1 : copies);
        for (const Tuple& edge : edges.rows()) {
          if (edge[0] == row[0]) add(working, {edge[1]}, distinct ? 1 : copies);
        }
      }
    }
    return rows;
  }

  Dice dice;
  ChangingInput roots{dice, [this]() -> Tuple { return {dice.below(kVertices)}; }};
  ChangingInput edges;
  std::optional<Result> result;
  Scheduler scheduler;
};

TEST(Recursion, MatchesIterationWithDeletesInsideCycles) {
  const std::size_t state = memory_meter.state;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const bool distinct = seed % 4 != 0;
    const bool shows_depth = seed % 3 == 0;
    Walk walk(seed, distinct, shows_depth, distinct);
    for (int round = 0; round < 40; ++round) {
      walk.change();
      ASSERT_EQ(walk.result->rows(), walk.iterate(distinct, shows_depth)) << "seed " << seed;
    }
  }
  EXPECT_EQ(memory_meter.state, state);
}

TEST(Recursion, FailsIfItDoesNotEnd) {
  Walk walk(1, false, false, true);
  RowBuilder builder;
  walk.roots.source()->pending().append(pack(builder, {1}), 1);
  walk.edges.source()->pending().append(pack(builder, {1, 1}), 1);
  walk.scheduler.notify(*walk.roots.source());
  walk.scheduler.notify(*walk.edges.source());
  walk.scheduler.settle();
  EXPECT_THROW(walk.result->rows(), std::length_error);
}

}  // namespace
}  // namespace live_views::engine::testing
