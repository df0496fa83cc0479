#pragma once

#include "pg/postgres.hpp"

namespace live_views::read {

/// Called once, when the library is loaded.
void install_hooks();

/// For the dataflow worker, which brings inner views up to date before it reads them.
void always_read_stored_rows();

/// The view whose stored rows a REFRESH in this backend is comparing with its query. Whoever sets
/// it restores it, after an error too.
inline Oid view_being_refreshed = InvalidOid;

}  // namespace live_views::read
