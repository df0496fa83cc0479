#pragma once

// A live view is a materialized view with the access method `live`. All of these may raise.

#include "pg/compat.hpp"

namespace live_views::catalog {

inline constexpr const char* kAccessMethod = "live";

/// Invalid where the extension is not installed.
Oid live_access_method();
bool is_live_view(Oid relation);
void require_live_view(Oid relation);
/// The OIDs of this database's live views.
List* list_live_views();

/// Whether a range table entry reads a live view, and is not just a rule's mention of it.
bool reads_live_view(const RangeTblEntry* entry);

/// A copy of the view's query as it is stored, before the rewriter.
Query* defining_query(Relation view);

/// Zero if the relation has been dropped. The caller has locked it.
pg::FileId current_file(Oid relation);
RangeVar* qualified_name(Oid relation);
bool is_populated(Oid view);
[[noreturn]] void raise_unpopulated(Oid view);

}  // namespace live_views::catalog
