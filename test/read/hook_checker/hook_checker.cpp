// A library to preload beside live_views. It warns, which fails the test, when one of its hooks is
// called in an order or a state in which the server itself never calls it.
//
// It also stands in for an extension that keeps rows outside their heap: it takes over the scans of
// tables whose names begin with "elsewhere". And it has a path of its own for one called "steered".

#include <string_view>
#include <utility>

#include "pg/postgres.hpp"

extern "C" {
#include "commands/tablecmds.h"
#include "nodes/extensible.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "parser/analyze.h"

PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(move_elsewhere);
PGDLLEXPORT void _PG_init();
}

namespace {

/// A call of an outer hook that has not returned yet.
struct Frame {
  enum Kind : uint8 { planner, start, run, finish, end, utility } kind;
  const void* subject;
};

/// A query between the start and the end of its executor.
struct Execution {
  const QueryDesc* query;
  const PlannedStmt* plan;
  bool is_finished;
  MemoryContextCallback forget;
};

Frame* innermost = nullptr;
List* executions = NIL;
bool has_parsed = false;
/// Marks a plan, in a list that its copies keep and where no such relation does any harm.
constexpr Oid kPlannedHere = OID_MAX;

post_parse_analyze_hook_type next_analyzed;
planner_hook_type next_planner;
get_relation_info_hook_type next_relation_info;
set_rel_pathlist_hook_type next_scan_paths;
set_join_pathlist_hook_type next_join_paths;
create_upper_paths_hook_type next_upper_paths;
ExecutorCheckPerms_hook_type next_permissions;
ExecutorStart_hook_type next_start;
ExecutorRun_hook_type next_run;
ExecutorFinish_hook_type next_finish;
ExecutorEnd_hook_type next_end;
ProcessUtility_hook_type next_utility;

void expect(bool holds, const char* rule) {
  if (!holds) elog(WARNING, "hook_checker expects that %s", rule);
}

template <class Body>
void within(Frame::Kind kind, const void* subject, Body body) {
  Frame frame{kind, subject};
  Frame* outer = std::exchange(innermost, &frame);
  PG_TRY();
  { body(); }
  PG_FINALLY();
  { innermost = outer; }
  PG_END_TRY();
}

bool is_in(Frame::Kind kind) { return innermost != nullptr && innermost->kind == kind; }

void expect_statement(const char* source) {
  expect(IsTransactionState() && ActiveSnapshotSet(), "a statement has a snapshot");
  expect(source != nullptr, "a statement has a text");
}

void expect_planner(const PlannerInfo* root) {
  // CREATE INDEX and CLUSTER ask about a table with a query that is not one.
  if (root->parse->jointree == nullptr) return;
  if (is_in(Frame::planner) && innermost->subject == nullptr) innermost->subject = root->glob;
  expect(is_in(Frame::planner) && innermost->subject == root->glob,
         "inner planner hooks run within the planner hook's call for that query");
}

void remember(const QueryDesc* query, int flags) {
  const MemoryContext memory = query->estate->es_query_cxt;
  auto* execution = static_cast<Execution*>(MemoryContextAlloc(memory, sizeof(Execution)));
  *execution = {query, query->plannedstmt, (flags & EXEC_FLAG_EXPLAIN_ONLY) != 0, {}};
  execution->forget.func = [](void* self) { executions = list_delete_ptr(executions, self); };
  execution->forget.arg = execution;
  MemoryContextRegisterResetCallback(memory, &execution->forget);
  const MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
  executions = lappend(executions, execution);
  MemoryContextSwitchTo(caller);
}

void expect_stage(const QueryDesc* query, Frame::Kind stage) {
  expect(innermost == nullptr || innermost->subject != query, "a query's stages do not nest");
  for (int index = 0; index < list_length(executions); ++index) {
    auto& execution = *static_cast<Execution*>(list_nth(executions, index));
    if (execution.query != query) continue;
    expect(execution.plan == query->plannedstmt, "the plan that runs is the one that started");
    expect(execution.is_finished == (stage == Frame::end), "a query runs, finishes, and then ends");
    execution.is_finished = stage != Frame::run;
    return;
  }
  expect(false, "a query has been started");
}

template <class Hook>
Hook either(Hook next, Hook standard) {
  return next == nullptr ? standard : next;
}

void take_over_scan(RelOptInfo* relation) {
  static CustomPathMethods methods{};
  methods.CustomName = "Elsewhere";
  methods.PlanCustomPath = [](PlannerInfo*, RelOptInfo* scanned, CustomPath*, List* columns, List*,
                              List*) {
    static const CustomScanMethods kMethods{
        "Elsewhere", [](CustomScan*) -> Node* { elog(ERROR, "the rows are elsewhere"); }};
    CustomScan* scan = makeNode(CustomScan);
    scan->scan.plan.targetlist = columns;
    scan->scan.scanrelid = scanned->relid;
    scan->methods = &kMethods;
    return &scan->scan.plan;
  };
  CustomPath* custom = makeNode(CustomPath);
  custom->methods = &methods;
  custom->path.pathtype = T_CustomScan;
  custom->path.parent = relation;
  custom->path.pathtarget = relation->reltarget;
  relation->pathlist = list_make1(custom);
  relation->partial_pathlist = NIL;
}

void install_planner_hooks() {
  next_analyzed = std::exchange(post_parse_analyze_hook, [](ParseState* parser, auto... rest) {
    expect(IsTransactionState() && parser->p_sourcetext != nullptr, "a parsed query has a text");
    has_parsed = true;
    if (next_analyzed != nullptr) next_analyzed(parser, rest...);
  });
  next_planner = std::exchange(planner_hook, [](Query* query, const char* source, auto... rest) {
    expect_statement(source);
    expect(has_parsed || MyBackendType != B_BG_WORKER,
           "a process parses a query before it plans one");
    PlannedStmt* plan = nullptr;
    within(Frame::planner, nullptr,
           [&] { plan = either(next_planner, standard_planner)(query, source, rest...); });
    plan->relationOids = lappend_oid(plan->relationOids, kPlannedHere);
    return plan;
  });
  next_relation_info = std::exchange(get_relation_info_hook, [](PlannerInfo* root, auto... rest) {
    expect_planner(root);
    if (next_relation_info != nullptr) next_relation_info(root, rest...);
  });
  next_scan_paths = std::exchange(set_rel_pathlist_hook, [](PlannerInfo* root, RelOptInfo* relation,
                                                            Index index, RangeTblEntry* entry) {
    expect_planner(root);
    if (next_scan_paths != nullptr) next_scan_paths(root, relation, index, entry);
    const std::string_view name = entry->rtekind == RTE_RELATION ? get_rel_name(entry->relid) : "";
    if (name.starts_with("elsewhere")) take_over_scan(relation);
    if (name == "steered")
      relation->pathlist = list_make1(create_seqscan_path(root, relation, nullptr, 0));
  });
  next_join_paths = std::exchange(set_join_pathlist_hook, [](PlannerInfo* root, auto... rest) {
    expect_planner(root);
    if (next_join_paths != nullptr) next_join_paths(root, rest...);
  });
  next_upper_paths = std::exchange(create_upper_paths_hook, [](PlannerInfo* root, auto... rest) {
    expect_planner(root);
    if (next_upper_paths != nullptr) next_upper_paths(root, rest...);
  });
}

void install_executor_hooks() {
  next_permissions = std::exchange(ExecutorCheckPerms_hook, [](List* tables, auto... rest) {
    const bool is_starting =
        is_in(Frame::start) &&
        static_cast<const QueryDesc*>(innermost->subject)->plannedstmt->rtable == tables;
    const bool checks_itself = is_in(Frame::utility) && (IsA(innermost->subject, CopyStmt) ||
                                                         IsA(innermost->subject, AlterTableStmt));
    expect(is_starting || checks_itself, "permissions are checked for the statement that starts");
    return next_permissions == nullptr || next_permissions(tables, rest...);
  });
  next_start = std::exchange(ExecutorStart_hook, [](QueryDesc* query, int flags) {
    expect_statement(query->sourceText);
    const PlannedStmt* plan = query->plannedstmt;
    const TransactionId horizon = query->snapshot->xmax;
    expect(list_member_oid(plan->relationOids, kPlannedHere) || IsParallelWorker(),
           "the planner hook saw the plan");
    within(Frame::start, query, [&] { either(next_start, standard_ExecutorStart)(query, flags); });
    expect(query->plannedstmt == plan && query->snapshot->xmax == horizon,
           "a query starts with the plan and the snapshot that it came with");
    remember(query, flags);
  });
  next_run = std::exchange(ExecutorRun_hook, [](QueryDesc* query, auto... rest) {
    expect_stage(query, Frame::run);
    within(Frame::run, query, [&] { either(next_run, standard_ExecutorRun)(query, rest...); });
  });
  next_finish = std::exchange(ExecutorFinish_hook, [](QueryDesc* query) {
    expect_stage(query, Frame::finish);
    within(Frame::finish, query, [&] { either(next_finish, standard_ExecutorFinish)(query); });
  });
  next_end = std::exchange(ExecutorEnd_hook, [](QueryDesc* query) {
    expect_stage(query, Frame::end);
    within(Frame::end, query, [&] { either(next_end, standard_ExecutorEnd)(query); });
  });
  next_utility = std::exchange(ProcessUtility_hook, [](PlannedStmt* command, auto... rest) {
    within(Frame::utility, command->utilityStmt,
           [&] { either(next_utility, standard_ProcessUtility)(command, rest...); });
  });
}

}  // namespace

/// Like the functions that compress or distribute a table, it runs no command.
Datum move_elsewhere(PG_FUNCTION_ARGS) {
  RenameRelationInternal(PG_GETARG_OID(0), "elsewhere", false, false);
  PG_RETURN_VOID();
}

void _PG_init() {
  install_planner_hooks();
  install_executor_hooks();
}
