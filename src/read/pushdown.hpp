#pragma once

#include "pg/postgres.hpp"

namespace live_views::read {

/// A view's query, with those of a reader's conditions on its columns that are safe to run as the
/// owner and on rows that the view may hide. May raise.
Query* restrict_query(Query* query, const List* conditions);

}  // namespace live_views::read
