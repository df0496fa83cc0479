#pragma once

// What differs between PostgreSQL 15 and 18, under one name each. All of these may raise.

#include "pg/postgres.hpp"

extern "C" {
#include "access/xlogreader.h"
#include "postmaster/bgworker.h"
#include "storage/lock.h"
}

namespace live_views::pg {

/// Names a table's current storage within its database: the tablespace and the file number.
using FileId = uint64;

FileId file_of(Relation relation);
/// The file and block of one of a WAL record's block references. False if it has no such
/// reference, or if that is in another database.
bool record_block(XLogReaderState* record, uint8 reference, FileId* file, BlockNumber* block);

/// Where the last record that has been inserted ends. Unlike the insert position, it can be
/// flushed.
XLogRecPtr end_of_wal();
void create_temporary_slot(const char* name);

enum class WaitEvent : uint8 { launcher_idle, capture_idle, dataflow_idle, capture, step };
uint32 wait_event(WaitEvent event);

bool owns_relation(Oid relation);
bool owns_database(Oid database);
bool may_execute(Oid function);
bool may_use_schema(Oid schema);
bool may_select(Oid relation);
/// The server's own checks. Other extensions' hooks expect a statement that is starting.
void check_permissions(Query* query);
void check_permissions(PlannedStmt* plan);
/// Gives those hooks one: the plan's tables without its nodes, started as EXPLAIN would.
void ask_permission_hooks(const PlannedStmt& plan, const char* source);

void run_to_completion(QueryDesc* query);
/// Returns the number of rows.
uint64 refresh_materialized_view(RefreshMatViewStmt* statement, const char* source);

/// Returns whether the new version needs entries in every index, in summarizing ones, or in none.
enum class IndexUpdate : uint8 { none, summarizing, all };
IndexUpdate update_row(Relation relation, ItemPointer old_version, TupleTableSlot* row);
/// `keeps_keys` says that the row is a new version with the same indexed columns. A B-tree then
/// removes the entries of dead versions before it splits a page.
void insert_index_entries(ResultRelInfo* target, TupleTableSlot* row, EState* state,
                          IndexUpdate which, bool keeps_keys = false);

/// Moves what now() returns in this transaction.
void set_transaction_clock(TimestampTz time);

/// Calls `visit` for each relation of this database on which this backend holds a lock that
/// allows changing its rows or its storage. Some may be visited twice.
void for_each_written_relation(void (*visit)(Oid relation, void* argument), void* argument);

/// Worker processes that run now, not counting parallel queries' passing ones.
int count_background_workers();
/// Ends a worker when it next checks for interrupts, even one that has been stopped.
void end_process(pid_t process);

}  // namespace live_views::pg
