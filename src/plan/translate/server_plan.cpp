#include "plan/translate/server_plan.hpp"

#include <array>

#include "catalog/run_query.hpp"
#include "eval/not_incremental.hpp"
#include "pg/compat.hpp"
#include "pg/guard.hpp"
#include "pg/list.hpp"
#include "pg/outermost_hook.hpp"

extern "C" {
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
}

namespace live_views::plan {
namespace {

/// Names that this server does not know are skipped.
constexpr std::array<std::pair<const char*, const char*>, 20> kSettings{{
    {"constraint_exclusion", "off"},
    {"enable_incremental_sort", "off"},
    {"enable_memoize", "off"},
    {"enable_mergejoin", "off"},
    {"enable_partitionwise_aggregate", "off"},
    {"enable_partitionwise_join", "off"},
    {"enable_presorted_aggregate", "off"},
    {"enable_tidscan", "off"},
    {"jit", "off"},
    {"enable_hashagg", "on"},
    {"enable_hashjoin", "on"},
    {"enable_material", "on"},
    {"enable_nestloop", "on"},
    {"enable_partition_pruning", "on"},
    {"enable_seqscan", "on"},
    {"enable_sort", "on"},
    {"geqo_seed", "0"},
    // Nothing spills here, so the cost of spilling must not bend the join order.
    {"work_mem", "1GB"},
    // A hypertable is then planned as the parent of its chunks.
    {"timescaledb.enable_chunkwise_aggregation", "off"},
    {"timescaledb.enable_optimizations", "off"},
}};

/// Passed as the parameters of our query. That tells it from one that is planned meanwhile, to run
/// a function that is being folded into a constant.
ParamListInfoData own_query_mark;
/// What the hooks learn of our query.
ServerPlan planned;
bool was_steered = false;
bool has_others_paths = false;

bool is_ours(const PlannerInfo* root) { return root->glob->boundParams == &own_query_mark; }

/// Indexes still improve estimates, but offer no path and prove nothing: they can be dropped.
void hide_indexes(get_relation_info_hook_type next, PlannerInfo* root, Oid table, bool is_parent,
                  RelOptInfo* relation) {
  next(root, table, is_parent, relation);
  if (!is_ours(root)) return;
  for (IndexOptInfo* index : pg::Each<IndexOptInfo>(relation->indexlist)) {
    index->amhasgettuple = false;
    index->amhasgetbitmap = false;
    index->immediate = false;
    index->hypothetical = true;
  }
  // The plan outlasts a table's being empty.
  constexpr double kRowsExpected = 1000;
  constexpr BlockNumber kPagesExpected = 10;
  if (!is_parent && relation->tuples <= 0) {
    relation->tuples = kRowsExpected;
    relation->pages = kPagesExpected;
  }
}

/// The planner leaves out a Sort above rows that it knows to be in order already.
void forget_order(const RelOptInfo* relation) {
  for (Path* path : pg::Each<Path>(relation->pathlist)) {
    // Unique finds its columns by these, and has a Sort of its own.
    if (path->pathtype != T_Unique) path->pathkeys = NIL;
  }
}

/// Runs the other extensions' hooks, and returns whether the query is ours. A path of theirs may
/// look like one of the server's, and yet break what our settings ensure.
template <class Hooks>
bool ask_others(const PlannerInfo* root, const RelOptInfo* relation, Hooks hooks) {
  const List* before = is_ours(root) ? list_copy(relation->pathlist) : NIL;
  hooks();
  if (!is_ours(root)) return false;
  has_others_paths |= list_difference_ptr(relation->pathlist, before) != NIL;
  return true;
}

void after_scan_paths(set_rel_pathlist_hook_type next, PlannerInfo* root, RelOptInfo* relation,
                      Index index, RangeTblEntry* range) {
  if (!ask_others(root, relation, [&] { next(root, relation, index, range); })) return;
  // A foreign table is polled by itself, so that the rest of the view stays incremental. A poll
  // has the owner's user mapping, and so will not do under another role's view.
  const bool is_read_by_owner = !OidIsValid(relation->userid) || relation->userid == GetUserId();
  if (relation->fdwroutine != nullptr && is_read_by_owner && !range->inh &&
      !IS_DUMMY_REL(relation)) {
    relation->fdwroutine = nullptr;
    relation->serverid = InvalidOid;
    relation->pathlist =
        list_make1(create_seqscan_path(root, relation, relation->lateral_relids, 0));
  }
  forget_order(relation);
}

void after_join_paths(set_join_pathlist_hook_type next, PlannerInfo* root, RelOptInfo* relation,
                      RelOptInfo* outer, RelOptInfo* inner, JoinType type,
                      JoinPathExtraData* extra) {
  if (ask_others(root, relation, [&] { next(root, relation, outer, inner, type, extra); })) {
    forget_order(relation);
  }
}

void after_upper_paths(create_upper_paths_hook_type next, PlannerInfo* root,
                       UpperRelationKind stage, RelOptInfo* input, RelOptInfo* output,
                       void* extra) {
  if (!ask_others(root, output, [&] { next(root, stage, input, output, extra); })) return;
  was_steered = true;
  if (stage == UPPERREL_SETOP || stage == UPPERREL_GROUP_AGG || stage == UPPERREL_WINDOW) {
    forget_order(output);
  }
  planned.has_unordered_limit |=
      root->parse->limitCount != nullptr && root->parse->sortClause == NIL;
  if (stage != UPPERREL_WINDOW) return;
  // From here on a window's number is only copied into its plan node.
  for (WindowClause* window : pg::Each<WindowClause>(root->parse->windowClause)) {
    window->winref = list_length(planned.window_orders);
    planned.window_orders = lappend(planned.window_orders, window->orderClause);
  }
}

}  // namespace

ServerPlan make_server_plan(Query* query) {
  pg::call([&] {
    const int level = NewGUCNestLevel();
    for (const auto& [name, value] : kSettings) {
      if (GetConfigOption(name, true, false) == nullptr) continue;
      set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
    }
    planned = {};
    was_steered = has_others_paths = false;
    install_hooks();
    planned.statement = pg_plan_query(query, catalog::kQueryText, 0, &own_query_mark);
    AtEOXact_GUC(true, level);
    pg::ask_permission_hooks(*planned.statement, catalog::kQueryText);
  });
  if (!was_steered || has_others_paths)
    throw eval::NotIncremental("a plan that another extension has made");
  return planned;
}

void install_hooks() {
  pg::OutermostHook<get_relation_info_hook, hide_indexes, pg::kNoHook>::install();
  pg::OutermostHook<set_rel_pathlist_hook, after_scan_paths, pg::kNoHook>::install();
  pg::OutermostHook<set_join_pathlist_hook, after_join_paths, pg::kNoHook>::install();
  pg::OutermostHook<create_upper_paths_hook, after_upper_paths, pg::kNoHook>::install();
}

}  // namespace live_views::plan
