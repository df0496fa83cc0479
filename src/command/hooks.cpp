#include "command/hooks.hpp"

#include <utility>

#include "catalog/live_view.hpp"
#include "command/database_commands.hpp"
#include "command/replace.hpp"
#include "command/view_commands.hpp"
#include "pg/list.hpp"
#include "pg/nodes.hpp"
#include "read/snapshot_marks.hpp"
#include "shared/own_writes.hpp"

extern "C" {
#include "catalog/objectaccess.h"
#include "catalog/pg_largeobject.h"
}

namespace live_views::command {
namespace {

using shared::DdlScope;

ProcessUtility_hook_type next_utility = nullptr;
object_access_hook_type next_object_access = nullptr;

/// Roles are shared by all databases, and their rights decide what a view may read.
DdlScope scope_of(Node* tree) {
  switch (nodeTag(tree)) {
    case T_GrantRoleStmt:
    case T_CreateRoleStmt:
    case T_AlterRoleStmt:
    case T_DropOwnedStmt:
    case T_DropRoleStmt:
    case T_ReassignOwnedStmt: return DdlScope::cluster;
    case T_RenameStmt:
      return castNode(RenameStmt, tree)->renameType == OBJECT_ROLE ? DdlScope::cluster
                                                                   : DdlScope::database;
    case T_AlterOwnerStmt:
      return castNode(AlterOwnerStmt, tree)->objectType == OBJECT_DATABASE ? DdlScope::cluster
                                                                           : DdlScope::database;
    case T_ExecuteStmt: return DdlScope::none;
    default: return GetCommandLogLevel(tree) == LOGSTMT_DDL ? DdlScope::database : DdlScope::none;
  }
}

void dispatch(const Utility& utility) {
  check_targets_of_live_spelling(utility);
  switch (nodeTag(utility.tree())) {
    case T_CreateTableAsStmt: return create_table_as(utility);
    case T_CreateStmt: return create_table(utility);
    case T_ViewStmt: return create_view(utility);
    case T_RefreshMatViewStmt: return refresh(utility);
    case T_AlterTableStmt: return alter_table(utility);
    case T_ExplainStmt: return explain(utility);
    case T_CopyStmt: return copy(utility);
    default:
      if (!run_database_command(utility)) utility.run();
  }
}

/// Any other command could call a function that moves the transaction's snapshot, and then go on
/// under its own older copy.
bool runs_at_most_one_query(const Node* tree) {
  if (const auto* execute = NODE_AS(ExecuteStmt, tree)) {
    for (const Node* parameter : pg::Each<Node>(execute->params)) {
      if (!IsA(parameter, A_Const)) return false;
    }
    return true;
  }
  if (const auto* explain = NODE_AS(ExplainStmt, tree)) {
    return castNode(Query, explain->query)->utilityStmt == nullptr;
  }
  if (const auto* copy = NODE_AS(CopyStmt, tree)) return !copy->is_from;
  return IsA(tree, DeclareCursorStmt) || IsA(tree, PrepareStmt);
}

/// Its commit raises no counters, and so would wake no one. It may have created the first view.
void note_commit_of_prepared() {
  const shared::Database* database = shared::find_database();
  if (database != nullptr && database->first_lane().has_views) {
    return database->request_step(~shared::LaneSet{0});
  }
  AcceptInvalidationMessages();
  if (catalog::list_live_views() != NIL) shared::request_launch(MyDatabaseId);
}

void process_utility(PlannedStmt* statement, const char* source, bool read_only_tree,
                     ProcessUtilityContext context, ParamListInfo parameters,
                     QueryEnvironment* environment, DestReceiver* receiver,
                     QueryCompletion* completion) {
  const Utility utility{next_utility == nullptr ? standard_ProcessUtility : next_utility,
                        statement,
                        source,
                        read_only_tree,
                        context,
                        parameters,
                        environment,
                        receiver,
                        completion};
  if (const auto* control = NODE_AS(TransactionStmt, utility.tree())) {
    const bool commits_prepared = control->kind == TRANS_STMT_COMMIT_PREPARED;
    utility.run();
    if (commits_prepared) note_commit_of_prepared();
    return;
  }
  if (!runs_at_most_one_query(utility.tree())) read::mark_transaction_snapshot_used();
  const bool reads_nothing = IsA(utility.tree(), PrepareStmt);
  const DdlScope outer = shared::begin_ddl(scope_of(utility.tree()));
  PG_TRY();
  { dispatch(utility); }
  PG_FINALLY();
  { shared::end_ddl(outer); }
  PG_END_TRY();
  if (!reads_nothing) read::mark_transaction_snapshot_used();
}

/// Sees what is done without a command.
void note_object_access(ObjectAccessType access, Oid catalog, Oid object, int column,
                        void* argument) {
  if (next_object_access != nullptr) next_object_access(access, catalog, object, column, argument);
  // A call by the fast path, as for a large object, reads without the executor.
  if (access == OAT_FUNCTION_EXECUTE && debug_query_string == nullptr &&
      MyBackendType == B_BACKEND && ActiveSnapshotSet()) {
    read::mark_used(GetActiveSnapshot());
  }
  // Extensions' functions add partitions to a table, or move its rows elsewhere.
  if ((access == OAT_POST_CREATE || access == OAT_POST_ALTER) && catalog != LargeObjectRelationId) {
    shared::end_ddl(shared::begin_ddl(DdlScope::database));
  }
}

}  // namespace

void install_hooks() {
  next_utility = std::exchange(ProcessUtility_hook, process_utility);
  next_object_access = std::exchange(object_access_hook, note_object_access);
}

}  // namespace live_views::command
