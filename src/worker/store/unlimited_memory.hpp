#pragma once

#include <cstdint>
#include <utility>

#include "engine/memory.hpp"

namespace live_views::worker {

/// For bookkeeping that must not fail halfway. The next allocation of an operator meets the limit.
class UnlimitedMemory {
 public:
  UnlimitedMemory() = default;
  UnlimitedMemory(const UnlimitedMemory&) = delete;
  UnlimitedMemory& operator=(const UnlimitedMemory&) = delete;
  ~UnlimitedMemory() { engine::memory_meter.limit = limit_; }

 private:
  std::size_t limit_ = std::exchange(engine::memory_meter.limit, SIZE_MAX);
};

}  // namespace live_views::worker
