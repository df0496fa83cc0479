#pragma once

// The memory behind operators. Their state is many small blocks that are visited at random, so it
// is packed without headers into huge pages, which saves most page faults and TLB misses. Blocks
// are aligned to a word, and freed with their size. Only one thread may use it.

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace live_views::engine::heap {

/// State outlives a step; scratch carries rows between operators.
enum class Pool : std::uint8_t { state, scratch };

/// Once this much memory is taken, further blocks are in a file, which `open_file` is then asked
/// for. State leaves the last part to scratch, which is busier. Each call also trims the file.
void spill_beyond(std::size_t bytes, int (*open_file)());

/// From here on, that limit is for all the processes that count their memory in `taken`.
void share_budget(std::atomic<std::size_t>& taken);
void leave_shared_budget();
std::size_t taken_by_others();

/// Gives the system the free memory that is kept for the next large change. It can take a while.
void return_free_memory();

/// Throws `std::bad_alloc`, or what `open_file` throws.
void* allocate(std::size_t bytes, Pool pool);
void release(void* block, std::size_t bytes) noexcept;

}  // namespace live_views::engine::heap
