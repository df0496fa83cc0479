#pragma once

// The memory behind operators. Their state is many small blocks that are visited at random, so it
// is packed without headers into huge pages, which saves most page faults and TLB misses. Blocks
// are aligned to a word, and freed with their size. Only one thread may use it.

#include <cstddef>

namespace live_views::engine::heap {

/// Throws `std::bad_alloc`.
void* allocate(std::size_t bytes);
void release(void* block, std::size_t bytes) noexcept;

}  // namespace live_views::engine::heap
