#include "engine/groups/sorted_rows.hpp"

#include "changing_input.hpp"

namespace live_views::engine::testing {
namespace {

const RowOrder& by_both_columns() {
  static const RowOrder order({{0}, {1}});
  return order;
}

void expect_same(const SortedRows& rows, const Bag& model) {
  SortedRows::Reader reader(rows);
  RowBuilder builder;
  SortedRows::Rank rank;
  for (const auto& [tuple, weight] : model) {
    const Row row = pack(builder, tuple);
    const Span span{rank.position, rank.position + weight};
    ASSERT_EQ(rows.find(by_both_columns(), by_both_columns().key_of(row)), span);
    ASSERT_EQ(rows.at_index(rank.index).entry.key.row, row);
    ASSERT_EQ(rows.at_position(span.end - 1).rank.index, rank.index);
    ASSERT_EQ(reader.at(span.begin).key.row, row);
    rank = {span.end, rank.index + 1};
  }
  EXPECT_EQ(rows.size(), rank.position);
  EXPECT_EQ(rows.end().index, rank.index);
}

TEST(SortedRows, MatchesAMapWhileGrowingAndShrinking) {
  const std::size_t state = memory_meter.state;
  for (const bool ascending : {false, true}) {
    Dice dice(1);
    SortedRows rows;
    Bag model;
    RowBuilder builder;
    std::vector<Tuple> present;
    const auto change = [&](const Tuple& tuple, Weight weight) {
      rows.add(by_both_columns(), by_both_columns().key_of(pack(builder, tuple)), weight);
      add(model, tuple, weight);
    };
    for (int step = 0; step < 20000 || !present.empty(); ++step) {
      if (present.empty() || (step < 20000 && !dice.one_in(4))) {
        change(present.emplace_back(Tuple{ascending ? step : dice.below(300), dice.below(40)}), 1);
      } else {
        std::swap(present[dice.below(present.size())], present.back());
        change(present.back(), -1);
        present.pop_back();
      }
      if (step % 2500 == 0 || present.size() < 40) expect_same(rows, model);
    }
    EXPECT_TRUE(rows.empty());
    EXPECT_EQ(memory_meter.state, state);
  }
}

TEST(SortedRows, StaysWholeWhenMemoryRunsOut) {
  const std::size_t state = memory_meter.state;
  for (std::size_t room = 0; room < 6000; room += 56) {
    SortedRows rows;
    Bag model;
    RowBuilder builder;
    const MemoryMeter before = memory_meter;
    memory_meter.limit = before.state + before.scratch + room;
    const auto fill = [&] {
      for (std::int64_t number = 0;; ++number) {
        const Tuple tuple{number * 7 % 31, number};
        rows.add(by_both_columns(), by_both_columns().key_of(pack(builder, tuple)), 1);
        add(model, tuple, 1);
      }
    };
    EXPECT_THROW(fill(), MemoryLimitExceeded);
    memory_meter.limit = before.limit;
    expect_same(rows, model);
  }
  EXPECT_EQ(memory_meter.state, state);
}

}  // namespace
}  // namespace live_views::engine::testing
