#pragma once

// The engine's key columns, from PostgreSQL's operators. These throw, and never raise.

#include "engine/keys.hpp"
#include "pg/postgres.hpp"

namespace live_views::eval {

/// Whether texts are equal under it only if their bytes are.
bool is_deterministic(Oid collation);

/// Whether the equality operator holds exactly between values that are identical in the engine.
bool equality_is_identity(Oid equality, Oid collation);

/// A function that makes equal values identical, or invalid if none is known.
Oid canonical_form(Oid equality, Oid collation);

engine::GroupColumn group_column(std::size_t column, Oid type, Oid equality, Oid collation);

/// `ordering` is the `<` or `>` operator of a btree family.
engine::SortColumn sort_column(std::size_t column, Oid ordering, Oid collation, bool nulls_first);

}  // namespace live_views::eval
