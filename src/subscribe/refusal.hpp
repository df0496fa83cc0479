#pragma once

#include "pg/subtransaction.hpp"

namespace live_views::subscribe {

/// Whether the same value would fail again in any session. Libraries give such errors any code, or
/// none, so this lists the others.
inline bool is_due_to_value(int sqlstate) {
  switch (ERRCODE_TO_CATEGORY(sqlstate)) {
    case ERRCODE_CONNECTION_EXCEPTION:
    case ERRCODE_INVALID_TRANSACTION_STATE:
    case ERRCODE_TRANSACTION_ROLLBACK:
    case ERRCODE_INSUFFICIENT_RESOURCES:
    case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
    case ERRCODE_OPERATOR_INTERVENTION:
    case ERRCODE_SYSTEM_ERROR: return false;
    default:
      return sqlstate != ERRCODE_INSUFFICIENT_PRIVILEGE && sqlstate != ERRCODE_DATA_CORRUPTED &&
             sqlstate != ERRCODE_INDEX_CORRUPTED;
  }
}

/// Runs `body`, which may raise, in a subtransaction. Returns whether it failed for what may be a
/// value's fault, and throws any other error.
template <class Body>
bool is_refused(Body body) {
  const std::optional<pg::Error> error = pg::try_in_subtransaction([&] { pg::call(body); });
  if (error && !is_due_to_value(error->sqlstate())) throw pg::Error(*error);
  return error.has_value();
}

}  // namespace live_views::subscribe
