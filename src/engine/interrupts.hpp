#pragma once

#include <cstdint>

namespace live_views::engine {

/// Set by the host. It throws to abandon the operator that is running.
inline void (*interrupt_handler)() = nullptr;

/// Cheap enough for the innermost loop. `Delta::append` calls it, so only loops that may run long
/// without producing rows need to.
inline void poll_interrupts() {
  constexpr std::uint32_t kCallsBetweenChecks = 1024;
  static std::uint32_t calls = 0;
  if (++calls % kCallsBetweenChecks == 0 && interrupt_handler != nullptr) interrupt_handler();
}

}  // namespace live_views::engine
