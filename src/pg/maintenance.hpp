#pragma once

// What maintaining a materialized view needs, and differs between versions. These may raise.

#include "pg/postgres.hpp"

namespace live_views::pg {

/// Offset by FirstLowInvalidHeapAttributeNumber.
Bitmapset* columns_that_block_hot(Relation relation);

/// Under the active snapshot.
IndexScanDesc begin_index_scan(Relation heap, Relation index, int keys);

/// Whether some process waits for a lock on a relation that conflicts with one of the holder's.
bool blocks_relation_lock(PGPROC* holder = MyProc);

/// Whether the planner may rely on it. From version 18, a NOT NULL can be NOT VALID.
bool is_never_null(TupleDesc columns, int index);

/// Makes `query` read the one relation that `parser` has, without a check of rights.
void take_unchecked_range_table(Query* query, const ParseState* parser);

bool may_create_databases();

/// Checks the user's right to refresh it, then locks it.
Oid lock_for_refresh(const RangeVar* view, LOCKMODE mode);

/// Of a table that the caller has locked. May raise.
BlockNumber count_blocks(Oid table);

}  // namespace live_views::pg
