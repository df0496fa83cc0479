#pragma once

// Carries bytes from a clean shutdown to the next start, if nothing can have happened in between.
// Both are for the postmaster, while it has no other process.

#include <cstddef>
#include <span>

namespace live_views::shared {

/// Does nothing unless the cluster has been shut down cleanly.
void write_shutdown_file(std::span<const std::byte> bytes);

/// Removes the file, and returns how many bytes it has given: none if there is any doubt.
std::size_t take_shutdown_file(std::span<std::byte> room);

}  // namespace live_views::shared
