#include "catalog/run_query.hpp"

#include "catalog/table_guard.hpp"
#include "pg/compat.hpp"

namespace live_views::catalog {

void run_query(const Inputs& inputs, Query* query, DestReceiver* receiver, int cursor_options) {
  with_table_guard(inputs.relations, [&] {
    PlannedStmt* plan = pg_plan_query(query, kQueryText, cursor_options, nullptr);
    QueryDesc* run = CreateQueryDesc(plan, kQueryText, GetActiveSnapshot(), InvalidSnapshot,
                                     receiver, nullptr, nullptr, 0);
    ExecutorStart(run, 0);
    pg::run_to_completion(run);
    ExecutorFinish(run);
    ExecutorEnd(run);
    FreeQueryDesc(run);
  });
}

}  // namespace live_views::catalog
