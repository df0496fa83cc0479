#include "catalog/heap_rows.hpp"

#include <utility>

#include "catalog/refusal.hpp"
#include "catalog/run_query.hpp"
#include "pg/maintenance.hpp"
#include "pg/nodes.hpp"

extern "C" {
#include "catalog/pg_inherits.h"
#include "nodes/extensible.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "parser/parse_relation.h"
#include "utils/resowner.h"
}

namespace live_views::catalog {
namespace {

using PlannerHooks = std::pair<planner_hook_type, set_rel_pathlist_hook_type>;

/// What the hooks are while no other library has any.
PlannerHooks hooks_when_alone;

PlannerHooks current_hooks() { return {planner_hook, set_rel_pathlist_hook}; }

/// SELECT FROM relation. Children are asked about by themselves, but ONLY is said just for them:
/// an extension may take it for a request to see the bare heap.
Query* query_of_all_rows(Oid oid) {
  ParseState* parser = make_parsestate(nullptr);
  Relation relation = relation_open(oid, NoLock);
  addRangeTableEntryForRelation(parser, relation, AccessShareLock, nullptr, !has_subclass(oid),
                                true);
  relation_close(relation, NoLock);
  RangeTblRef* from = makeNode(RangeTblRef);
  from->rtindex = 1;
  Query* query = makeNode(Query);
  query->commandType = CMD_SELECT;
  query->canSetTag = true;
  query->jointree = makeFromExpr(list_make1(from), nullptr);
  pg::take_unchecked_range_table(query, parser);
  return query;
}

bool reads_only(const PlannedStmt& statement, const Plan* node, Oid relation) {
  switch (nodeTag(node)) {
    case T_Result:
      return node->lefttree == nullptr || reads_only(statement, node->lefttree, relation);
    case T_SeqScan:
    case T_IndexScan:
    case T_IndexOnlyScan:
    case T_BitmapHeapScan:
      return rt_fetch(reinterpret_cast<const Scan*>(node)->scanrelid, statement.rtable)->relid ==
             relation;
    default: return false;
  }
}

}  // namespace

void install_own_planner_hooks(void (*install)()) {
  const bool is_first = current_hooks() == PlannerHooks();
  install();
  if (is_first) hooks_when_alone = current_hooks();
}

void require_rows_in_heap(Oid relation) {
  if (current_hooks() == hooks_when_alone) return;
  const char kind = get_rel_relkind(relation);
  if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) return;

  // The planner locks indexes, which over many partitions would fill the lock table. After an
  // error, the transaction releases these two.
  const MemoryContext memory =
      AllocSetContextCreate(CurrentMemoryContext, "live_views plan", ALLOCSET_DEFAULT_SIZES);
  ResourceOwner locks = ResourceOwnerCreate(CurrentResourceOwner, "live_views plan");
  const MemoryContext caller = MemoryContextSwitchTo(memory);
  ResourceOwner outer = std::exchange(CurrentResourceOwner, locks);
  const PlannedStmt* plan = pg_plan_query(query_of_all_rows(relation), kQueryText, 0, nullptr);
  if (!reads_only(*plan, plan->planTree, relation)) {
    const auto* custom = NODE_AS(CustomScan, plan->planTree);
    refuse(psprintf("read table \"%s\"", get_rel_name(relation)),
           psprintf("Another extension supplies its rows%s, so their changes would be missed.",
                    custom == nullptr ? "" : psprintf(" (%s)", custom->methods->CustomName)));
  }
  for (const auto phase :
       {RESOURCE_RELEASE_BEFORE_LOCKS, RESOURCE_RELEASE_LOCKS, RESOURCE_RELEASE_AFTER_LOCKS}) {
    ResourceOwnerRelease(locks, phase, false, false);
  }
  CurrentResourceOwner = outer;
  ResourceOwnerDelete(locks);
  MemoryContextSwitchTo(caller);
  MemoryContextDelete(memory);
}

}  // namespace live_views::catalog
