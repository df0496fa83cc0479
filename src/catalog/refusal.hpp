#pragma once

#include "pg/postgres.hpp"

namespace live_views::catalog {

/// `what` completes "a live view cannot ...".
[[noreturn]] inline void refuse(const char* what, const char* detail, const char* hint = nullptr) {
  ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("a live view cannot %s", what),
          errdetail("%s", detail), hint == nullptr ? 0 : errhint("%s", hint));
}

}  // namespace live_views::catalog
