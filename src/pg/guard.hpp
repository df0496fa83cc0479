#pragma once

// The two crossings between PostgreSQL's longjmp and C++ exceptions.
//
// A function either owns nothing with a destructor and calls the server directly, or wraps each
// call that can raise in `pg::call`. A function that the server calls, and that can throw, wraps
// its body in `pg::entry`.

#include <csetjmp>
#include <type_traits>

#include "pg/error.hpp"
#include "pg/postgres.hpp"

namespace live_views::pg {

/// Restores the server's handler stack on every way out of `call`.
class HandlerScope {
 public:
  HandlerScope() = default;
  HandlerScope(const HandlerScope&) = delete;
  HandlerScope& operator=(const HandlerScope&) = delete;
  ~HandlerScope() { PG_exception_stack = handler_; }

  [[noreturn]] void throw_raised_error() const;

 private:
  sigjmp_buf* handler_ = PG_exception_stack;
  ErrorContextCallback* callbacks_ = error_context_stack;
  MemoryContext memory_ = CurrentMemoryContext;
};

/// Runs `body` and turns the server's error into `Error`. No object with a destructor may be alive
/// in `body` while it is inside the server. It may throw.
template <class Body>
auto call(Body&& body) {
  const HandlerScope scope;
  sigjmp_buf handler;
  if (sigsetjmp(handler, 0) != 0) scope.throw_raised_error();
  PG_exception_stack = &handler;
  // Out of line, so that the compiler keeps none of the body's variables in clobbered registers.
  return [&]() __attribute__((noinline)) { return body(); }
  ();
}

/// Valid until the next error.
ErrorData* describe_current_exception() noexcept;
[[noreturn]] void raise(ErrorData* error);

/// Runs `body` and, once unwinding has ended, raises its exception as an error of the server.
template <class Body>
auto entry(Body body) {
  static_assert(std::is_trivially_destructible_v<Body>);
  ErrorData* error = nullptr;
  try {
    return body();
  } catch (...) {
    error = describe_current_exception();
  }
  raise(error);
}

inline void check_interrupts() {
  if (INTERRUPTS_PENDING_CONDITION()) call([] { ProcessInterrupts(); });
}

}  // namespace live_views::pg
