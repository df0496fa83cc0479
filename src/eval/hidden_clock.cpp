#include "eval/hidden_clock.hpp"

#include <optional>

#include "pg/compat.hpp"

namespace live_views::eval {
namespace {

std::optional<TimestampTz> true_clock;
bool clock_was_read = false;

}  // namespace

void hide_clock() {
  true_clock = GetCurrentTransactionStartTimestamp();
  clock_was_read = false;
  pg::set_transaction_clock(DT_NOBEGIN);
}

void show_clock() {
  if (true_clock) pg::set_transaction_clock(*true_clock);
  true_clock.reset();
}

void note_clock_reading(void* /*argument*/) {
  if (!true_clock || geterrcode() != ERRCODE_DATETIME_VALUE_OUT_OF_RANGE) return;
  const MemoryContext caller = MemoryContextSwitchTo(CurTransactionContext);
  ErrorData* error = CopyErrorData();
  const bool is_reading =
      error->funcname != nullptr && strcmp(error->funcname, "GetCurrentTimeUsec") == 0;
  FreeErrorData(error);
  MemoryContextSwitchTo(caller);
  if (!is_reading) return;
  clock_was_read = true;
  errcode(ERRCODE_ASSERT_FAILURE);
}

bool was_clock_read() { return clock_was_read; }

}  // namespace live_views::eval
