#include "pg/compat.hpp"

#include <array>
#include <csignal>
#include <utility>

extern "C" {
#include "access/xlog_internal.h"
#include "catalog/pg_database.h"
#include "catalog/pg_namespace.h"
#include "commands/matview.h"
#include "replication/slot.h"
#include "replication/walsender.h"
}

namespace live_views::pg {
namespace {

FileId file_id(Oid tablespace, Oid number) { return (FileId{tablespace} << 32) | number; }

/// The executor would work that out from the SET clause of a statement.
void declare_keys_unchanged(const ResultRelInfo& target) {
  for (int index = 0; index < target.ri_NumIndices; ++index) {
    IndexInfo& info = *target.ri_IndexRelationInfo[index];
    info.ii_CheckedUnchanged = info.ii_IndexUnchanged = true;
  }
}

template <class Check>
void without_permission_hooks(Check check) {
  const ExecutorCheckPerms_hook_type hooks = std::exchange(ExecutorCheckPerms_hook, nullptr);
  PG_TRY();
  { check(); }
  PG_FINALLY();
  { ExecutorCheckPerms_hook = hooks; }
  PG_END_TRY();
}

}  // namespace

#if PG_VERSION_NUM >= 160000

FileId file_of(Relation relation) {
  return file_id(relation->rd_locator.spcOid, relation->rd_locator.relNumber);
}

bool record_block(XLogReaderState* record, uint8 reference, FileId* file, BlockNumber* block) {
  RelFileLocator found;
  if (!XLogRecGetBlockTagExtended(record, reference, &found, nullptr, block, nullptr)) return false;
  *file = file_id(found.spcOid, found.relNumber);
  return found.dbOid == MyDatabaseId;
}

bool owns_relation(Oid relation) {
  return object_ownercheck(RelationRelationId, relation, GetUserId());
}

bool owns_database(Oid database) {
  return object_ownercheck(DatabaseRelationId, database, GetUserId());
}

bool may_execute(Oid function) {
  return object_aclcheck(ProcedureRelationId, function, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK;
}

void check_permissions(Query* query) {
  without_permission_hooks([&] { ExecCheckPermissions(query->rtable, query->rteperminfos, true); });
}

void check_permissions(PlannedStmt* plan) {
  without_permission_hooks([&] { ExecCheckPermissions(plan->rtable, plan->permInfos, true); });
}

IndexUpdate update_row(Relation relation, ItemPointer old_version, TupleTableSlot* row) {
  TU_UpdateIndexes which = TU_None;
  simple_table_tuple_update(relation, old_version, row, GetActiveSnapshot(), &which);
  if (which == TU_None) return IndexUpdate::none;
  return which == TU_All ? IndexUpdate::all : IndexUpdate::summarizing;
}

void insert_index_entries(ResultRelInfo* target, TupleTableSlot* row, EState* state,
                          IndexUpdate which, bool keeps_keys) {
  if (keeps_keys) declare_keys_unchanged(*target);
  ExecInsertIndexTuples(target, row, state, keeps_keys, false, nullptr, NIL,
                        which == IndexUpdate::summarizing);
}

#else

FileId file_of(Relation relation) {
  return file_id(relation->rd_node.spcNode, relation->rd_node.relNode);
}

bool record_block(XLogReaderState* record, uint8 reference, FileId* file, BlockNumber* block) {
  RelFileNode found;
  if (!XLogRecGetBlockTagExtended(record, reference, &found, nullptr, block, nullptr)) return false;
  *file = file_id(found.spcNode, found.relNode);
  return found.dbNode == MyDatabaseId;
}

bool owns_relation(Oid relation) { return pg_class_ownercheck(relation, GetUserId()); }

bool owns_database(Oid database) { return pg_database_ownercheck(database, GetUserId()); }

bool may_execute(Oid function) {
  return pg_proc_aclcheck(function, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK;
}

void check_permissions(Query* query) {
  without_permission_hooks([&] { ExecCheckRTPerms(query->rtable, true); });
}

void check_permissions(PlannedStmt* plan) {
  without_permission_hooks([&] { ExecCheckRTPerms(plan->rtable, true); });
}

IndexUpdate update_row(Relation relation, ItemPointer old_version, TupleTableSlot* row) {
  bool update_indexes = false;
  simple_table_tuple_update(relation, old_version, row, GetActiveSnapshot(), &update_indexes);
  return update_indexes ? IndexUpdate::all : IndexUpdate::none;
}

void insert_index_entries(ResultRelInfo* target, TupleTableSlot* row, EState* state,
                          IndexUpdate /*which*/, bool keeps_keys) {
  if (keeps_keys) declare_keys_unchanged(*target);
  ExecInsertIndexTuples(target, row, state, keeps_keys, false, nullptr, NIL);
}

#endif

void ask_permission_hooks(const PlannedStmt& plan, const char* source) {
  if (ExecutorCheckPerms_hook == nullptr) return;
  PlannedStmt* empty = makeNode(PlannedStmt);
  *empty = plan;
  empty->planTree = &makeNode(Result)->plan;
  empty->subplans = NIL;
#if PG_VERSION_NUM >= 180000
  empty->partPruneInfos = NIL;
#endif
  QueryDesc* query = CreateQueryDesc(empty, source, GetActiveSnapshot(), InvalidSnapshot,
                                     None_Receiver, nullptr, nullptr, 0);
  ExecutorStart(query, EXEC_FLAG_EXPLAIN_ONLY);
  ExecutorEnd(query);
  FreeQueryDesc(query);
}

bool may_use_schema(Oid schema) {
#if PG_VERSION_NUM >= 160000
  return object_aclcheck(NamespaceRelationId, schema, GetUserId(), ACL_USAGE) == ACLCHECK_OK;
#else
  return pg_namespace_aclcheck(schema, GetUserId(), ACL_USAGE) == ACLCHECK_OK;
#endif
}

bool may_select(Oid relation) {
  bool dropped = false;
  return pg_class_aclcheck_ext(relation, GetUserId(), ACL_SELECT, &dropped) == ACLCHECK_OK;
}

XLogRecPtr end_of_wal() {
  const XLogRecPtr next = GetXLogInsertRecPtr();
  if (XLogSegmentOffset(next, wal_segment_size) == SizeOfXLogLongPHD) {
    return next - SizeOfXLogLongPHD;
  }
  return next % XLOG_BLCKSZ == SizeOfXLogShortPHD ? next - SizeOfXLogShortPHD : next;
}

void create_temporary_slot(const char* name) {
#if PG_VERSION_NUM >= 170000
  ReplicationSlotCreate(name, true, RS_TEMPORARY, false, false, false);
#else
  ReplicationSlotCreate(name, true, RS_TEMPORARY, false);
#endif
}

uint32 wait_event([[maybe_unused]] WaitEvent event) {
#if PG_VERSION_NUM >= 170000
  static constexpr std::array kNames = {"LiveViewsLauncherMain", "LiveViewsCaptureMain",
                                        "LiveViewsDataflowMain", "LiveViewsCapture",
                                        "LiveViewsStep"};
  static std::array<uint32, kNames.size()> events;
  const auto index = static_cast<std::size_t>(event);
  if (events[index] == 0) events[index] = WaitEventExtensionNew(kNames[index]);
  return events[index];
#else
  return PG_WAIT_EXTENSION;
#endif
}

void run_to_completion(QueryDesc* query) {
#if PG_VERSION_NUM >= 180000
  ExecutorRun(query, ForwardScanDirection, 0);
#else
  ExecutorRun(query, ForwardScanDirection, 0, true);
#endif
}

uint64 refresh_materialized_view(RefreshMatViewStmt* statement, const char* source) {
  QueryCompletion completion{};
#if PG_VERSION_NUM >= 180000
  ExecRefreshMatView(statement, source, &completion);
#else
  ExecRefreshMatView(statement, source, nullptr, &completion);
#endif
  return completion.nprocessed;
}

void set_transaction_clock(TimestampTz time) {
  // The only setter is meant for parallel workers, and asserts that it runs in one.
  const int worker_number = ParallelWorkerNumber;
  ParallelWorkerNumber = 0;
  SetParallelStartTimestamps(time, GetCurrentStatementStartTimestamp());
  ParallelWorkerNumber = worker_number;
}

int count_background_workers() {
  const int first = MaxBackends - max_wal_senders - max_worker_processes;
  int count = 0;
  for (int index = first; index < first + max_worker_processes; ++index) {
    const PGPROC& process = ProcGlobal->allProcs[index];
    // Version 15 leaves `pid` as it was when a process ends.
    const bool runs = process.procLatch.owner_pid != 0;
    const PGPROC* leader = process.lockGroupLeader;
    if (runs && (leader == nullptr || leader == &process)) ++count;
  }
  return count;
}

void end_process(pid_t process) {
  if (process == 0) return;
  kill(process, SIGTERM);
  kill(process, SIGCONT);
}

}  // namespace live_views::pg
