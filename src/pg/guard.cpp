#include "pg/guard.hpp"

#include <array>
#include <typeinfo>

namespace live_views::pg {
namespace {

MemoryContext captured_memory = nullptr;
ErrorData* captured = nullptr;
std::uint64_t captured_serial = 0;

std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

/// Copying allocates and so can raise again; then there is no copy.
ErrorData* copy_raised_error() {
  sigjmp_buf* const outer = PG_exception_stack;
  ErrorData* volatile copy = nullptr;
  sigjmp_buf handler;
  if (sigsetjmp(handler, 0) == 0) {
    PG_exception_stack = &handler;
    if (captured_memory == nullptr) {
      captured_memory =
          AllocSetContextCreate(TopMemoryContext, "live_views error", ALLOCSET_DEFAULT_SIZES);
    }
    MemoryContextReset(captured_memory);
    MemoryContextSwitchTo(captured_memory);
    copy = CopyErrorData();
  }
  PG_exception_stack = outer;
  FlushErrorState();
  return copy;
}

using Text = std::array<char, 2048>;

char* keep(Text& buffer, const char* text) {
  if (*text == '\0') return nullptr;
  const int length = pg_mbcliplen(text, static_cast<int>(strlen(text)), sizeof(Text) - 1);
  strlcpy(buffer.data(), text, length + 1);
  return buffer.data();
}

}  // namespace

Error Error::from(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc& error) {
    const bool has_message = typeid(error) != typeid(std::bad_alloc);
    return {ERRCODE_OUT_OF_MEMORY, has_message ? error.what() : "out of memory"};
  } catch (const std::length_error& error) {
    return {ERRCODE_PROGRAM_LIMIT_EXCEEDED, error.what()};
  } catch (const std::exception& error) {
    return {ERRCODE_INTERNAL_ERROR, error.what()};
  }
}

void HandlerScope::throw_raised_error() const {
  PG_exception_stack = handler_;
  error_context_stack = callbacks_;
  ++captured_serial;
  captured = copy_raised_error();
  MemoryContextSwitchTo(memory_);
  if (captured == nullptr) throw std::bad_alloc();
  Error error(captured->sqlerrcode, text_or_empty(captured->message),
              text_or_empty(captured->detail), text_or_empty(captured->hint));
  error.serial_ = captured_serial;
  throw error;  // NOLINT(misc-throw-by-value-catch-by-reference)
}

ErrorData* describe_current_exception() noexcept {
  static ErrorData described;
  static Text message;
  static Text detail;
  static Text hint;
  described = {};
  try {
    const Error error = Error::from(std::current_exception());
    if (error.serial_ != 0 && error.serial_ == captured_serial) return captured;
    described.sqlerrcode = error.sqlstate();
    described.message = keep(message, error.what());
    described.detail = keep(detail, error.detail().c_str());
    described.hint = keep(hint, error.hint().c_str());
  } catch (...) {
    described.sqlerrcode = ERRCODE_OUT_OF_MEMORY;
    described.message = keep(message, "out of memory");
  }
  described.elevel = ERROR;
  return &described;
}

void raise(ErrorData* error) {
  if (error == captured) ReThrowError(error);
  ThrowErrorData(error);
  pg_unreachable();
}

}  // namespace live_views::pg
