// Plans are cached, so how a statement reads a live view is decided as its execution starts. If the
// stored rows will not do, it is planned again, from a copy of the query that its plan carries.
//
// These hooks stay outermost. Other extensions' hooks then plan the copy as they would a new query,
// add no way to read rows that are stale, and see only the plan and the snapshot that are used.

#include <utility>

#include "read/executor_hooks.hpp"

#include "catalog/live_view.hpp"
#include "catalog/saved_settings.hpp"
#include "catalog/table_guard.hpp"
#include "pg/list.hpp"
#include "pg/nodes.hpp"
#include "pg/outermost_hook.hpp"
#include "read/freshness.hpp"
#include "read/query_scan.hpp"
#include "read/snapshot_marks.hpp"
#include "shared/options.hpp"

extern "C" {
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "parser/analyze.h"
}

namespace live_views::read {
namespace {

post_parse_analyze_hook_type next_post_parse = nullptr;

bool reads_stored_rows = false;
/// The views whose queries are to be run, in all that is planned for a statement.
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

void wrap_other_hooks();

/// The copy goes into a field that a relation's entry does not use, of the first live view.
PlannedStmt* plan_query(planner_hook_type next, Query* query, const char* source, int options,
                        ParamListInfo parameters) {
  // Before version 17, a refresh keeps the caller's path. Set here, it spares the event triggers,
  // and the server undoes it with the refresh's other settings.
  if (source != nullptr && source == current_refresh.source) {
    catalog::apply_setting("search_path", catalog::kSearchPath);
  }
  const bool may_read_view = !reads_stored_rows && LiveViewFinder()(pg::as_node(query));
  Query* copy = may_read_view ? pg::copy_node(query) : nullptr;
  PlannedStmt* plan = next(query, source, options, parameters);
  if (copy == nullptr) return plan;
  for (auto* entry : pg::Each<RangeTblEntry>(plan->rtable)) {
    if (!catalog::reads_live_view(entry)) continue;
    entry->subquery = copy;
    break;
  }
  return plan;
}

/// A unique index says nothing of rows that could not be stored.
void hide_indexes(get_relation_info_hook_type next, PlannerInfo* planner, Oid oid, bool is_parent,
                  RelOptInfo* relation) {
  next(planner, oid, is_parent, relation);
  if (list_member_oid(computed_now, oid)) relation->indexlist = NIL;
}

void replace_paths(set_rel_pathlist_hook_type next, PlannerInfo* planner, RelOptInfo* relation,
                   Index index, RangeTblEntry* entry) {
  next(planner, relation, index, entry);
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
  wrap_other_hooks();
  const List* outer = std::exchange(computed_now, computed);
  PG_TRY();
  {
    query.plannedstmt = pg_plan_query(pg::copy_node(copy), query.sourceText, options, query.params);
  }
  PG_FINALLY();
  { computed_now = outer; }
  PG_END_TRY();
  MemoryContextSwitchTo(caller);
  return memory;
}

void start_executor(ExecutorStart_hook_type next, QueryDesc* query, int flags) {
  MemoryContext new_plan = nullptr;
  if ((flags & EXEC_FLAG_EXPLAIN_ONLY) == 0) {
    catalog::check_table_guard(*query->plannedstmt);
    const Query* copy = find_copy(*query->plannedstmt);
    if (copy == nullptr || shared::options.max_staleness < 0) {
      mark_used(query->snapshot);
    } else if (const List* computed = views_to_compute(*query)) {
      new_plan = plan_again(*query, copy, computed, flags);
    }
  }
  next(query, flags);
  if (new_plan != nullptr) MemoryContextSetParent(new_plan, query->estate->es_query_cxt);
}

void wrap_other_hooks() {
  pg::OutermostHook<planner_hook, plan_query, standard_planner>::install();
  pg::OutermostHook<get_relation_info_hook, hide_indexes, pg::kNoHook>::install();
  pg::OutermostHook<set_rel_pathlist_hook, replace_paths, pg::kNoHook>::install();
  pg::OutermostHook<ExecutorStart_hook, start_executor, standard_ExecutorStart>::install();
}

/// The last moment before a statement is planned. Some extensions load their libraries only here.
void after_parsing(ParseState* parser, Query* query, JumbleState* jumble) {
  if (next_post_parse != nullptr) next_post_parse(parser, query, jumble);
  wrap_other_hooks();
}

}  // namespace

void install_hooks() {
  next_post_parse = std::exchange(post_parse_analyze_hook, after_parsing);
  wrap_other_hooks();
}

void always_read_stored_rows() { reads_stored_rows = true; }

}  // namespace live_views::read
