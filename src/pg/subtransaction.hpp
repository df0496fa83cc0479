#pragma once

#include <optional>

#include "pg/guard.hpp"

namespace live_views::pg {

/// A subtransaction that leaves the memory context and resource owner as it found them.
class Subtransaction {
 public:
  void begin() {
    const MemoryContext memory = CurrentMemoryContext;
    owner_ = CurrentResourceOwner;
    call([] { BeginInternalSubTransaction(nullptr); });
    MemoryContextSwitchTo(memory);
    memory_ = memory;
  }
  void commit() const { end(ReleaseCurrentSubTransaction); }
  void roll_back() const { end(RollbackAndReleaseCurrentSubTransaction); }

 private:
  void end(void (*how)()) const {
    call(how);
    MemoryContextSwitchTo(memory_);
    CurrentResourceOwner = owner_;
  }

  MemoryContext memory_ = nullptr;
  ResourceOwner owner_ = nullptr;
};

enum class Ending : uint8 { commit, roll_back };

/// Runs `body` in a subtransaction. If it throws, rolls that back and returns the error.
template <class Body>
std::optional<Error> try_in_subtransaction(Body&& body, Ending ending = Ending::commit) {
  const int level = GetCurrentTransactionNestLevel();
  Subtransaction subtransaction;
  subtransaction.begin();
  try {
    body();
  } catch (...) {
    Error error = Error::from(std::current_exception());
    while (GetCurrentTransactionNestLevel() > level) subtransaction.roll_back();
    return error;
  }
  if (ending == Ending::commit) {
    subtransaction.commit();
  } else {
    subtransaction.roll_back();
  }
  return std::nullopt;
}

}  // namespace live_views::pg
