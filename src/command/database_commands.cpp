#include "command/database_commands.hpp"

#include "pg/compat.hpp"
#include "pg/list.hpp"
#include "pg/maintenance.hpp"
#include "pg/nodes.hpp"
#include "shared/own_writes.hpp"

extern "C" {
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
}

namespace live_views::command {
namespace {

DefElem* find_option(const List* options, const char* name) {
  for (auto* option : pg::Each<DefElem>(options)) {
    if (strcmp(option->defname, name) == 0 && option->arg != nullptr) return option;
  }
  return nullptr;
}

bool may_copy(Oid database) {
  HeapTuple row = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(database));
  if (row == nullptr) return false;
  const bool is_template = reinterpret_cast<Form_pg_database>(GETSTRUCT(row))->datistemplate;
  ReleaseSysCache(row);
  return pg::may_create_databases() && (is_template || pg::owns_database(database));
}

/// The lock is the one that the command will take, and keeps the launcher from starting them again.
void end_workers(const Utility& utility, const char* name, LOCKMODE mode, bool (*may_run)(Oid)) {
  const Oid oid = get_database_oid(name, true);
  if (shared::find_database(oid) == nullptr || !may_run(oid)) return;
  const bool will_be_refused = !IsA(utility.tree(), RenameStmt) &&
                               IsInTransactionBlock(utility.context == PROCESS_UTILITY_TOPLEVEL);
  if (will_be_refused) return;
  if (oid == MyDatabaseId && mode != ShareLock) return;
  LockSharedObject(DatabaseRelationId, oid, 0, mode);
  constexpr int kAttempts = 1000;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const shared::Database* database = shared::find_database(oid);
    if (database == nullptr || !database->has_processes()) return;
    database->end_processes();
    WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 5,
              pg::wait_event(pg::WaitEvent::step));
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
  }
}

void run_and_look_for_views(const Utility& utility, const char* database) {
  utility.run();
  CommandCounterIncrement();
  shared::launch_at_commit(get_database_oid(database, true));
}

}  // namespace

bool run_database_command(const Utility& utility) {
  if (const auto* drop = NODE_AS(DropdbStmt, utility.tree())) {
    end_workers(utility, drop->dbname, AccessExclusiveLock, pg::owns_database);
    utility.run();
  } else if (const auto* rename = NODE_AS(RenameStmt, utility.tree());
             rename != nullptr && rename->renameType == OBJECT_DATABASE) {
    end_workers(utility, rename->subname, AccessExclusiveLock, pg::owns_database);
    utility.run();
  } else if (const auto* alter = NODE_AS(AlterDatabaseStmt, utility.tree())) {
    if (find_option(alter->options, "tablespace") != nullptr) {
      end_workers(utility, alter->dbname, AccessExclusiveLock, pg::owns_database);
    }
    run_and_look_for_views(utility, alter->dbname);
  } else if (const auto* create = NODE_AS(CreatedbStmt, utility.tree())) {
    DefElem* option = find_option(create->options, "template");
    const char* source = option == nullptr ? "template1" : defGetString(option);
    end_workers(utility, source, ShareLock, may_copy);
    run_and_look_for_views(utility, create->dbname);
  } else {
    return false;
  }
  return true;
}

}  // namespace live_views::command
