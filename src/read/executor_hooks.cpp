// Plans are cached, so how a statement reads a live view is decided as its execution starts. If the
// stored rows will not do, it is planned again, from a copy of the query that its plan carries.

#include <utility>

#include "read/executor_hooks.hpp"

#include "catalog/live_view.hpp"
#include "catalog/saved_settings.hpp"
#include "catalog/table_guard.hpp"
#include "pg/list.hpp"
#include "pg/nodes.hpp"
#include "read/freshness.hpp"
#include "read/query_scan.hpp"
#include "read/snapshot_marks.hpp"
#include "shared/options.hpp"

extern "C" {
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
}

namespace live_views::read {
namespace {

planner_hook_type next_planner = nullptr;
get_relation_info_hook_type next_relation_info = nullptr;
set_rel_pathlist_hook_type next_pathlist = nullptr;
ExecutorStart_hook_type next_executor_start = nullptr;

bool reads_stored_rows = false;
/// The views whose queries are to be run, in the query that is being planned.
const List* computed_now = NIL;

/// The planner may inline a function that reads a live view.
struct LiveViewFinder {
  bool operator()(Node* node) {
    auto* query = NODE_AS(Query, node);
    if (query == nullptr) return pg::walk_children(node, *this);
    for (auto* entry : pg::Each<RangeTblEntry>(query->rtable)) {
      if (catalog::reads_live_view(entry) || calls_users_function(*entry)) return true;
      if (entry->rtekind == RTE_SUBQUERY && (*this)(pg::as_node(entry->subquery))) return true;
    }
    return (query->hasSubLinks || query->cteList != NIL) &&
           pg::walk_children(node, *this, QTW_IGNORE_RT_SUBQUERIES);
  }

  static bool calls_users_function(const RangeTblEntry& entry) {
    if (entry.rtekind != RTE_FUNCTION) return false;
    const auto* call =
        NODE_AS(FuncExpr, linitial_node(RangeTblFunction, entry.functions)->funcexpr);
    return call == nullptr || call->funcid >= FirstNormalObjectId;
  }
};

PlannedStmt* plan_with_views(const List* computed, Query* query, const char* source, int options,
                             ParamListInfo parameters) {
  const planner_hook_type plan = next_planner == nullptr ? standard_planner : next_planner;
  if (computed == NIL && computed_now == NIL) return plan(query, source, options, parameters);
  const List* outer = std::exchange(computed_now, computed);
  PlannedStmt* volatile planned = nullptr;
  PG_TRY();
  { planned = plan(query, source, options, parameters); }
  PG_FINALLY();
  { computed_now = outer; }
  PG_END_TRY();
  return planned;
}

/// The copy goes into a field that a relation's entry does not use, of the first live view.
PlannedStmt* plan_query(Query* query, const char* source, int options, ParamListInfo parameters) {
  // Before version 17, a refresh keeps the caller's path. Set here, it spares the event triggers,
  // and the server undoes it with the refresh's other settings.
  if (source != nullptr && source == current_refresh.source) {
    catalog::apply_setting("search_path", catalog::kSearchPath);
  }
  const bool may_read_view = !reads_stored_rows && LiveViewFinder()(pg::as_node(query));
  Query* copy = may_read_view ? pg::copy_node(query) : nullptr;
  PlannedStmt* plan = plan_with_views(NIL, query, source, options, parameters);
  if (copy == nullptr) return plan;
  for (auto* entry : pg::Each<RangeTblEntry>(plan->rtable)) {
    if (!catalog::reads_live_view(entry)) continue;
    entry->subquery = copy;
    break;
  }
  return plan;
}

/// A unique index says nothing of rows that could not be stored.
void hide_indexes(PlannerInfo* planner, Oid oid, bool is_parent, RelOptInfo* relation) {
  if (next_relation_info != nullptr) next_relation_info(planner, oid, is_parent, relation);
  if (list_member_oid(computed_now, oid)) relation->indexlist = NIL;
}

void replace_paths(PlannerInfo* planner, RelOptInfo* relation, Index index, RangeTblEntry* entry) {
  if (next_pathlist != nullptr) next_pathlist(planner, relation, index, entry);
  if (entry->rtekind == RTE_RELATION && list_member_oid(computed_now, entry->relid) &&
      !IS_DUMMY_REL(relation)) {
    if (entry->tablesample != nullptr) {
      ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
              errmsg("cannot sample live view \"%s\" while its stored rows are not fresh",
                     get_rel_name(entry->relid)),
              errhint("Set live_views.max_staleness to -1 to sample the stored rows."));
    }
    use_query_scan(planner, relation);
  }
}

Query* find_copy(const PlannedStmt& plan) {
  for (const auto* entry : pg::Each<RangeTblEntry>(plan.rtable)) {
    if (entry->rtekind == RTE_RELATION && entry->subquery != nullptr) return entry->subquery;
  }
  return nullptr;
}

List* views_to_compute(const QueryDesc& query) {
  List* views = NIL;
  for (const auto* entry : pg::Each<RangeTblEntry>(query.plannedstmt->rtable)) {
    const bool is_live = entry->rtekind == RTE_RELATION &&
                         (entry->subquery != nullptr || catalog::reads_live_view(entry));
    if (is_live && entry->relid != current_refresh.view) {
      views = list_append_unique_oid(views, entry->relid);
    }
  }
  List* computed = choose_views_to_compute(views, query.plannedstmt, query.snapshot);
  list_free(views);
  return computed;
}

/// Returns the context that holds the new plan.
MemoryContext plan_again(QueryDesc& query, const Query* copy, const List* computed, int flags) {
  const MemoryContext memory =
      AllocSetContextCreate(CurrentMemoryContext, "live_views plan", ALLOCSET_START_SMALL_SIZES);
  const MemoryContext caller = MemoryContextSwitchTo(memory);
  const int options = (flags & EXEC_FLAG_BACKWARD) != 0 ? CURSOR_OPT_SCROLL : 0;
  query.plannedstmt =
      plan_with_views(computed, pg::copy_node(copy), query.sourceText, options, query.params);
  MemoryContextSwitchTo(caller);
  return memory;
}

void start_executor(QueryDesc* query, int flags) {
  catalog::check_table_guard(*query->plannedstmt);
  MemoryContext new_plan = nullptr;
  if ((flags & EXEC_FLAG_EXPLAIN_ONLY) == 0) {
    const Query* copy = find_copy(*query->plannedstmt);
    if (copy == nullptr || shared::options.max_staleness < 0) {
      mark_used(query->snapshot);
    } else if (const List* computed = views_to_compute(*query)) {
      new_plan = plan_again(*query, copy, computed, flags);
    }
  }
  (next_executor_start == nullptr ? standard_ExecutorStart : next_executor_start)(query, flags);
  if (new_plan != nullptr) MemoryContextSetParent(new_plan, query->estate->es_query_cxt);
}

}  // namespace

void install_hooks() {
  next_planner = std::exchange(planner_hook, plan_query);
  next_relation_info = std::exchange(get_relation_info_hook, hide_indexes);
  next_pathlist = std::exchange(set_rel_pathlist_hook, replace_paths);
  next_executor_start = std::exchange(ExecutorStart_hook, start_executor);
}

void always_read_stored_rows() { reads_stored_rows = true; }

}  // namespace live_views::read
