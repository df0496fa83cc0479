#include "worker/step/failure.hpp"

#include "worker/step/watchdog.hpp"

namespace live_views::worker {

Failure diagnose(const pg::Error& error) {
  switch (error.sqlstate()) {
    case ERRCODE_LOCK_NOT_AVAILABLE:
    case ERRCODE_T_R_DEADLOCK_DETECTED: return {error, Cause::lock};
    case ERRCODE_QUERY_CANCELED:
      return {{error.sqlstate(),
               "maintenance was canceled, or made no progress within live_views.timeout", "",
               "Simplify the view's query, or raise the setting."},
              cause_of_cancel()};
    default: break;
  }
  switch (ERRCODE_TO_CATEGORY(error.sqlstate())) {
    case ERRCODE_PROGRAM_LIMIT_EXCEEDED: return {error, Cause::limit};
    case ERRCODE_INSUFFICIENT_RESOURCES:
    case ERRCODE_OPERATOR_INTERVENTION:
    case ERRCODE_SYSTEM_ERROR: return {error, Cause::resources};
    case ERRCODE_INTERNAL_ERROR: return {error, Cause::internal};
    default: return {error, Cause::data};
  }
}

}  // namespace live_views::worker
