#include "plan/server_plan.hpp"

#include <array>

#include "pg/guard.hpp"
#include "pg/list.hpp"
#include "plan/compile.hpp"

extern "C" {
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
}

namespace live_views::plan {
namespace {

/// Names that a version does not know are skipped.
constexpr std::array<std::pair<const char*, const char*>, 18> kSettings{{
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
}};

/// Passed as the parameters of our query. That tells it from one that is planned meanwhile, to run
/// a function that is being folded into a constant.
ParamListInfoData own_query_mark;
/// What the hooks learn of our query.
ServerPlan planned;

get_relation_info_hook_type next_relation_info_hook = nullptr;
set_rel_pathlist_hook_type next_scan_paths_hook = nullptr;
set_join_pathlist_hook_type next_join_paths_hook = nullptr;
create_upper_paths_hook_type next_upper_paths_hook = nullptr;

bool is_ours(const PlannerInfo* root) { return root->glob->boundParams == &own_query_mark; }

/// Indexes still improve estimates, but offer no path and prove nothing: they can be dropped.
void hide_indexes(PlannerInfo* root, Oid table, bool is_parent, RelOptInfo* relation) {
  if (next_relation_info_hook != nullptr) next_relation_info_hook(root, table, is_parent, relation);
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

void after_scan_paths(PlannerInfo* root, RelOptInfo* relation, Index index, RangeTblEntry* range) {
  if (next_scan_paths_hook != nullptr) next_scan_paths_hook(root, relation, index, range);
  if (!is_ours(root)) return;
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

void after_join_paths(PlannerInfo* root, RelOptInfo* relation, RelOptInfo* outer, RelOptInfo* inner,
                      JoinType type, JoinPathExtraData* extra) {
  if (next_join_paths_hook != nullptr) {
    next_join_paths_hook(root, relation, outer, inner, type, extra);
  }
  if (is_ours(root)) forget_order(relation);
}

void after_upper_paths(PlannerInfo* root, UpperRelationKind stage, RelOptInfo* input,
                       RelOptInfo* output, void* extra) {
  if (next_upper_paths_hook != nullptr) next_upper_paths_hook(root, stage, input, output, extra);
  if (!is_ours(root)) return;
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
  return pg::call([&] {
    const int level = NewGUCNestLevel();
    for (const auto& [name, value] : kSettings) {
      if (GetConfigOption(name, true, false) == nullptr) continue;
      set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
    }
    planned = {};
    planned.statement = standard_planner(query, "", 0, &own_query_mark);
    AtEOXact_GUC(true, level);
    return planned;
  });
}

void install_hooks() {
  next_relation_info_hook = std::exchange(get_relation_info_hook, hide_indexes);
  next_scan_paths_hook = std::exchange(set_rel_pathlist_hook, after_scan_paths);
  next_join_paths_hook = std::exchange(set_join_pathlist_hook, after_join_paths);
  next_upper_paths_hook = std::exchange(create_upper_paths_hook, after_upper_paths);
}

}  // namespace live_views::plan
