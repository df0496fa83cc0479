#pragma once

#include "pg/postgres.hpp"

extern "C" {
#include "utils/pg_locale.h"
}

namespace live_views::pg {

/// Whether text sorts by its bytes. May raise.
inline bool collation_is_c(Oid collation) {
#if PG_VERSION_NUM >= 180000
  return pg_newlocale_from_collation(collation)->collate_is_c;
#else
  return lc_collate_is_c(collation);
#endif
}

}  // namespace live_views::pg
