#pragma once

#include "pg/guard.hpp"

namespace live_views::pg {

/// A memory context that lives as long as this object, across transactions.
class OwnedMemory {
 public:
  OwnedMemory()
      : context_(call([] {
          return AllocSetContextCreate(TopMemoryContext, "live_views", ALLOCSET_START_SMALL_SIZES);
        })) {}
  OwnedMemory(const OwnedMemory&) = delete;
  OwnedMemory& operator=(const OwnedMemory&) = delete;
  ~OwnedMemory() { MemoryContextDelete(context_); }

  MemoryContext get() const { return context_; }
  void reset() const { MemoryContextReset(context_); }

 private:
  MemoryContext context_;
};

/// Makes a context current for a scope.
class MemoryScope {
 public:
  explicit MemoryScope(MemoryContext context) : previous_(MemoryContextSwitchTo(context)) {}
  explicit MemoryScope(const OwnedMemory& memory) : MemoryScope(memory.get()) {}
  MemoryScope(const MemoryScope&) = delete;
  MemoryScope& operator=(const MemoryScope&) = delete;
  ~MemoryScope() { MemoryContextSwitchTo(previous_); }

 private:
  MemoryContext previous_;
};

}  // namespace live_views::pg
