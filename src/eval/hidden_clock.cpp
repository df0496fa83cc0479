#include "eval/hidden_clock.hpp"

#include <optional>
#include <span>

#include "pg/compat.hpp"

extern "C" {
#include "executor/execExpr.h"
}

namespace live_views::eval {
namespace {

std::optional<TimestampTz> true_clock;
bool clock_was_read = false;

/// After an error, the environment's recovery hides the clock again.
Datum parse_time_of_day(FunctionCallInfo call) {
  const bool keeps_zone = call->flinfo->fn_oid == F_TIMETZ_IN;
  const PGFunction parse = keeps_zone ? timetz_in : time_in;
  long offset = 0;
  if (!true_clock || strcasestr(DatumGetCString(call->args[0].value), "now") != nullptr ||
      (keeps_zone && !pg_get_timezone_offset(session_timezone, &offset))) {
    return parse(call);
  }
  pg::set_transaction_clock(*true_clock);
  const Datum time = parse(call);
  pg::set_transaction_clock(DT_NOBEGIN);
  return time;
}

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

void spare_times_of_day(ExprState* expression) {
  for (ExprEvalStep& step : std::span(expression->steps, expression->steps_len)) {
    if (ExecEvalStepOp(expression, &step) != EEOP_IOCOERCE) continue;
    FmgrInfo& input = *step.d.iocoerce.finfo_in;
    if (input.fn_oid == F_TIME_IN || input.fn_oid == F_TIMETZ_IN) input.fn_addr = parse_time_of_day;
  }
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
