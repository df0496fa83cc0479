#pragma once

// The kinds of error that maintenance tells apart.

#include "pg/guard.hpp"
#include "worker/step/watchdog.hpp"

namespace live_views::worker {

inline bool is_lock_conflict(const pg::Error& error) {
  return error.sqlstate() == ERRCODE_LOCK_NOT_AVAILABLE ||
         error.sqlstate() == ERRCODE_T_R_DEADLOCK_DETECTED;
}

inline constexpr TimestampTz kRetryInterval = milliseconds(5000);

/// Those are retried. Others stand until the rows or the catalogs change.
inline bool may_pass_by_itself(const pg::Error& error) {
  const int category = ERRCODE_TO_CATEGORY(error.sqlstate());
  return category == ERRCODE_INSUFFICIENT_RESOURCES || category == ERRCODE_OPERATOR_INTERVENTION ||
         category == ERRCODE_SYSTEM_ERROR || category == ERRCODE_INTERNAL_ERROR;
}

inline pg::Error explain_timeout(const pg::Error& error) {
  if (error.sqlstate() != ERRCODE_QUERY_CANCELED) return error;
  return {error.sqlstate(),
          "maintenance was canceled, or made no progress within live_views.timeout", "",
          "Simplify the view's query, or raise the setting."};
}

}  // namespace live_views::worker
