#pragma once

#include "pg/postgres.hpp"

namespace live_views::read {

/// Called once, when the library is loaded.
void install_hooks();

/// For the dataflow worker, which brings inner views up to date before it reads them.
void always_read_stored_rows();

struct Refresh {
  /// Its stored rows may be compared with its query.
  Oid view = InvalidOid;
  /// The text of the command, which the server gives to the planner with the view's query.
  const char* source = nullptr;
};

/// The REFRESH that this backend is running. Whoever sets it restores it, after an error too.
inline Refresh current_refresh;

}  // namespace live_views::read
