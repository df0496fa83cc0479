#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <new>
#include <stdexcept>
#include <vector>

#include "engine/heap.hpp"

namespace live_views::engine {

using heap::Pool;

class MemoryLimitExceeded : public std::bad_alloc {
 public:
  explicit MemoryLimitExceeded(
      const char* message = "operator state exceeds live_views.memory_limit plus disk_limit")
      : message_(message) {}
  const char* what() const noexcept override { return message_; }

 private:
  const char* message_;
};

/// Counts what the engine allocates, so that no operator has to measure itself.
struct MemoryMeter {
  std::size_t state = 0;
  std::size_t scratch = 0;
  std::size_t limit = std::numeric_limits<std::size_t>::max();

  std::size_t& operator[](Pool pool) { return pool == Pool::state ? state : scratch; }
};

inline MemoryMeter memory_meter;

template <class T, Pool kPool = Pool::state>
struct Allocator {
  using value_type = T;
  template <class U>
  struct rebind {
    using other = Allocator<U, kPool>;
  };

  Allocator() = default;
  template <class U>
  Allocator(const Allocator<U, kPool>& /*other*/) noexcept {}  // NOLINT(*-explicit-*)

  T* allocate(std::size_t count) {
    const std::size_t bytes = count * sizeof(T);  // NOLINT(bugprone-sizeof-expression)
    if (memory_meter.state + memory_meter.scratch + bytes > memory_meter.limit) {
      throw MemoryLimitExceeded();
    }
    static_assert(alignof(T) <= alignof(void*));
    T* memory = static_cast<T*>(heap::allocate(bytes, kPool));
    memory_meter[kPool] += bytes;
    return memory;
  }

  void deallocate(T* memory, std::size_t count) noexcept {
    const std::size_t bytes = count * sizeof(T);  // NOLINT(bugprone-sizeof-expression)
    memory_meter[kPool] -= bytes;
    heap::release(memory, bytes);
  }

  friend bool operator==(const Allocator&, const Allocator&) = default;
};

template <class T>
using StateVector = std::vector<T, Allocator<T>>;

/// Base of state that is allocated with `new`. Polymorphic types need a virtual destructor.
struct Metered {
  static void* operator new(std::size_t bytes) {  // NOLINT(misc-new-delete-overloads)
    return Allocator<std::byte>().allocate(bytes);
  }
  static void operator delete(void* memory, std::size_t bytes) noexcept {
    Allocator<std::byte>().deallocate(static_cast<std::byte*>(memory), bytes);
  }
};

}  // namespace live_views::engine
