#include "plan/compile.hpp"

#include "plan/lower/lowering.hpp"
#include "plan/rewrite/join_methods.hpp"
#include "plan/rewrite/shrinking.hpp"
#include "plan/translate/barriers.hpp"
#include "plan/translate/translator.hpp"

namespace live_views::plan {

scan::PlanParts compile(Query* query, const std::shared_ptr<engine::Context>& context) {
  check_barriers(query);
  const ServerPlan plan = make_server_plan(query);
  const Plan* top = plan.statement->planTree;
  const Rows rows = Translator(plan).translate(top);
  Columns columns;
  for (const TargetEntry* entry : pg::Each<TargetEntry>(top->targetlist)) {
    if (!entry->resjunk) columns.push_back(rows.at(entry->resno));
  }
  return Lowering(context).run(shrink_kept_values(choose_join_methods(rows.relation), columns),
                               columns);
}

}  // namespace live_views::plan
