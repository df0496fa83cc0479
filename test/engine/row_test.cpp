#include <gtest/gtest.h>

#include <random>
#include <string>

#include "engine/delta.hpp"
#include "engine/row_map.hpp"

namespace live_views::engine {
namespace {

Row pack(RowBuilder& builder, const std::vector<Value>& values) {
  builder.start(values.size());
  for (const Value value : values) builder.add(value);
  return builder.finish();
}

TEST(Row, ValuesSurvivePackingAtEveryWidth) {
  const std::string text = "a text that is longer than two words";
  std::mt19937_64 random(1);
  RowBuilder reused;
  for (std::size_t width = 0; width < 100; ++width) {
    std::vector<Value> values;
    for (std::size_t column = 0; column < width; ++column) {
      const std::vector<Value> choices = {Value::null(), Value::of_word(random()),
                                          Value::of_bytes(text.data(), random() % text.size())};
      values.push_back(choices[random() % choices.size()]);
    }
    const Row row = pack(reused, values);
    ASSERT_EQ(row.columns(), width);
    for (std::size_t column = 0; column < width; ++column) EXPECT_EQ(row[column], values[column]);
    RowBuilder fresh;
    EXPECT_EQ(row, pack(fresh, values));
  }
}

TEST(Row, NullDiffersFromZeroAndFromNoBytes) {
  RowCounts counts;
  RowBuilder builder;
  for (const Value value : {Value::null(), Value::of_word(0), Value::of_bytes("", 0)}) {
    counts.add(pack(builder, {value}), 1);
  }
  EXPECT_EQ(counts.size(), 3);
}

TEST(Delta, ConsolidationCancelsOppositeWeights) {
  RowBuilder builder;
  Delta delta;
  delta.append(pack(builder, {Value::of_word(1)}), 2);
  delta.append(pack(builder, {Value::of_word(2)}), -1);
  delta.append(pack(builder, {Value::of_word(1)}), 1);
  delta.append(pack(builder, {Value::of_word(2)}), 1);
  delta.consolidate();
  ASSERT_EQ(delta.size(), 1);
  EXPECT_EQ((*delta.begin()).row[0].word(), 1);
  EXPECT_EQ((*delta.begin()).weight, 3);
}

}  // namespace
}  // namespace live_views::engine
