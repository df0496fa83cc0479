#include "catalog/table_guard.hpp"

#include "catalog/refusal.hpp"
#include "pg/list.hpp"

namespace live_views::catalog {

void check_table_guard(const PlannedStmt& plan) {
  if (!table_guard.active) return;
  for (const auto* entry : pg::Each<RangeTblEntry>(plan.rtable)) {
    if (entry->rtekind != RTE_RELATION || !entry->inFromCl) continue;
    if (list_member_oid(table_guard.allowed, entry->relid)) continue;
    refuse(
        psprintf("call a function that reads \"%s\"", get_rel_name(entry->relid)),
        "The function's body cannot be examined, so changes to that table would be missed.",
        "Join the table in the view's query, or write the function in SQL and declare it STABLE.");
  }
}

}  // namespace live_views::catalog
