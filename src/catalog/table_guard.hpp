#pragma once

// A function can be declared IMMUTABLE and still read a table, whose changes a view would then
// miss. So while a view's expressions run, a query that reads any table but the known ones fails.

#include <utility>

#include "pg/postgres.hpp"

namespace live_views::catalog {

struct TableGuard {
  bool active = false;
  const List* allowed = NIL;
};

/// Whoever sets it restores it, after an error too.
inline TableGuard table_guard;

/// Allows no table at all, for callers that do not let errors jump over them.
class NoTablesScope {
 public:
  NoTablesScope() = default;
  NoTablesScope(const NoTablesScope&) = delete;
  NoTablesScope& operator=(const NoTablesScope&) = delete;
  ~NoTablesScope() { table_guard = outer_; }

 private:
  TableGuard outer_ = std::exchange(table_guard, {true, NIL});
};

/// Called as each query starts. May raise.
void check_table_guard(const PlannedStmt& plan);

/// Runs `body`, which may raise, with only the given relations allowed.
template <class Body>
void with_table_guard(const List* allowed, Body body) {
  const TableGuard outer = table_guard;
  table_guard = {true, allowed};
  PG_TRY();
  { body(); }
  PG_FINALLY();
  { table_guard = outer; }
  PG_END_TRY();
}

}  // namespace live_views::catalog
