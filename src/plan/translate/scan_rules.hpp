#pragma once

// What the server's scans of partitioned and foreign tables can be turned into.

#include "pg/postgres.hpp"

namespace live_views::plan {

/// The partitioned table that `node` scans, if its first child can stand for any partition, present
/// or future. May raise.
Oid uniformly_scanned_table(const Append* node, const List* range_table);

/// The partitions at all levels that can hold rows. May raise.
int count_leaves(Oid table);

/// Those of a scan's conditions that a poll of a foreign table can apply. May raise.
const char* conditions_for_poll(const List* conditions);

}  // namespace live_views::plan
