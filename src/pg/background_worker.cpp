#include "pg/background_worker.hpp"

extern "C" {
#include "postmaster/interrupt.h"
}

namespace live_views::pg {
namespace {

/// Being told to stop is routine, and so is a database that is dropped just as its worker starts.
/// So neither is logged as a fault.
void silence_routine_exit(ErrorData* error) {
  const bool is_dropped = error->elevel == FATAL && error->sqlerrcode == ERRCODE_UNDEFINED_DATABASE;
  if (error->sqlerrcode == ERRCODE_ADMIN_SHUTDOWN || is_dropped) error->output_to_server = false;
}

emit_log_hook_type next_log_hook = nullptr;

}  // namespace

BackgroundWorker describe_worker(const char* role, Datum argument) {
  BackgroundWorker worker{};
  worker.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
  worker.bgw_start_time = BgWorkerStart_RecoveryFinished;
  worker.bgw_restart_time = BGW_NEVER_RESTART;
  worker.bgw_main_arg = argument;
  strlcpy(worker.bgw_library_name, "live_views", sizeof(worker.bgw_library_name));
  pg_snprintf(worker.bgw_function_name, BGW_MAXLEN, "live_views_%s_main", role);
  pg_snprintf(worker.bgw_type, BGW_MAXLEN, "live_views %s", role);
  strlcpy(worker.bgw_name, worker.bgw_type, BGW_MAXLEN);
  return worker;
}

BackgroundWorkerHandle* start_worker(const char* role, Datum argument, uint8 extra) {
  BackgroundWorker worker = describe_worker(role, argument);
  worker.bgw_extra[0] = static_cast<char>(extra);
  worker.bgw_notify_pid = MyProcPid;
  BackgroundWorkerHandle* handle = nullptr;
  const MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
  const bool registered = RegisterDynamicBackgroundWorker(&worker, &handle);
  MemoryContextSwitchTo(caller);
  return registered ? handle : nullptr;
}

bool has_exited(BackgroundWorkerHandle* worker) {
  pid_t process = 0;
  return GetBackgroundWorkerPid(worker, &process) == BGWH_STOPPED;
}

void set_up_signals() {
  next_log_hook = emit_log_hook;
  emit_log_hook = [](ErrorData* error) {
    silence_routine_exit(error);
    if (next_log_hook != nullptr) next_log_hook(error);
  };
  pqsignal(SIGHUP, SignalHandlerForConfigReload);
  pqsignal(SIGTERM, die);
  BackgroundWorkerUnblockSignals();
}

void override_setting(const char* name, const char* value) {
  if (GetConfigOption(name, true, false) == nullptr) return;
  SetConfigOption(name, value, PGC_SUSET, PGC_S_OVERRIDE);
}

void sleep_on_latch(long milliseconds, WaitEvent event) {
  WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds,
            wait_event(event));
  ResetLatch(MyLatch);
  handle_signals();
}

void handle_signals() {
  // There is no statement to cancel, and a worker that ended for it would lose its state.
  QueryCancelPending = false;
  CHECK_FOR_INTERRUPTS();
  if (ConfigReloadPending) {
    ConfigReloadPending = false;
    ProcessConfigFile(PGC_SIGHUP);
  }
}

}  // namespace live_views::pg
