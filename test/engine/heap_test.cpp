#include "engine/heap.hpp"

#include "changing_input.hpp"

namespace live_views::engine::testing {
namespace {

TEST(Heap, BlocksOfEverySizeKeepTheirContents) {
  Dice dice(1);
  std::vector<std::span<char>> blocks;
  const auto release_one = [&] {
    std::swap(blocks[dice.below(blocks.size())], blocks.back());
    const std::span<char> block = blocks.back();
    ASSERT_EQ(std::ranges::count(block, static_cast<char>(block.size())), block.size());
    heap::release(block.data(), block.size());
    blocks.pop_back();
  };
  for (int wave = 0; wave < 3; ++wave) {
    for (int count = 0; count < 60'000; ++count) {
      const std::size_t bytes = dice.one_in(1000) ? (1 + dice.below(12)) << 18 : dice.below(2100);
      blocks.emplace_back(static_cast<char*>(heap::allocate(bytes, Pool::state)), bytes);
      ASSERT_EQ(reinterpret_cast<std::uintptr_t>(blocks.back().data()) % alignof(Word), 0);
      std::ranges::fill(blocks.back(), static_cast<char>(bytes));
      if (dice.one_in(3)) release_one();
    }
    while (!blocks.empty()) release_one();
  }
}

}  // namespace
}  // namespace live_views::engine::testing
