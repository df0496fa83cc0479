#pragma once

#include "pg/postgres.hpp"

namespace live_views::subscribe {

/// Columns in which no two rows of a view agree.
struct ViewKey {
  /// Their positions, from 0. None for a view that has at most one row.
  Bitmapset* columns;
  /// Those of them whose NULLs a unique index lets repeat. A row with such a NULL has no identity.
  Bitmapset* needed;
};

/// Checks that the named columns are a key or, if `names` is null, finds one. A duplicate cannot be
/// seen in a stream of changes, so the view's query or a unique index must rule it out. May raise.
ViewKey resolve_key(Relation view, ArrayType* names);

}  // namespace live_views::subscribe
