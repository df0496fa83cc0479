#include "shared/requirements.hpp"

#include "pg/compat.hpp"
#include "pg/list.hpp"
#include "shared/options.hpp"

extern "C" {
#include "replication/slot.h"
#include "utils/varlena.h"
}

namespace live_views::shared {
namespace {

Failure setting_failure(int sqlstate, const char* message, const char* line,
                        const char* action = "restart the server") {
  Failure failure;
  failure.set(sqlstate, message, psprintf("Add \"%s\" to postgresql.conf and %s.", line, action));
  return failure;
}

/// Older minor releases lack the setting, and load any plugin.
Failure check_plugin_is_trusted() {
  const char* trusted = GetConfigOption("output_plugin_libraries", true, false);
  if (trusted == nullptr) return {};
  List* names = NIL;
  SplitGUCList(pstrdup(trusted), ',', &names);
  for (const char* name : pg::Each<char>(names)) {
    if (strcmp(name, "live_views") == 0) return {};
  }
  return setting_failure(
      ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
      "live views require \"live_views\" in output_plugin_libraries",
      psprintf("output_plugin_libraries = '%s%slive_views'", trusted, names == NIL ? "" : ", "),
      "reload the configuration");
}

bool has_free_slot() {
  bool found = false;
  LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
  for (int index = 0; index < max_replication_slots; ++index) {
    found = found || !ReplicationSlotCtl->replication_slots[index].in_use;
  }
  LWLockRelease(ReplicationSlotControlLock);
  return found;
}

}  // namespace

Failure unmet_requirement(int workers) {
  if (wal_level < WAL_LEVEL_LOGICAL) {
    return setting_failure(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                           "live views require wal_level to be \"logical\"", "wal_level = logical");
  }
  const char* threshold = GetConfigOption("old_snapshot_threshold", true, false);
  if (threshold != nullptr && strcmp(threshold, "-1") != 0) {
    return setting_failure(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                           "live views require old_snapshot_threshold to be off",
                           "old_snapshot_threshold = -1");
  }
  if (const Failure failure = check_plugin_is_trusted()) return failure;
  if (workers == 0) return {};
  if (!has_free_slot()) {
    return setting_failure(
        ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
        "max_replication_slots leaves no replication slot for the live views of this database",
        psprintf("max_replication_slots = %d", max_replication_slots + 1));
  }
  if (pg::count_background_workers() + workers > max_worker_processes) return no_free_worker();
  return {};
}

Failure no_free_worker() {
  return setting_failure(
      ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
      "max_worker_processes leaves no room for the two workers of this database's live views",
      psprintf("max_worker_processes = %d", max_worker_processes + 3));
}

Failure too_many_views() {
  return setting_failure(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
                         "the cluster has as many live views as live_views.max_views allows",
                         psprintf("live_views.max_views = %d", 2 * options.max_views));
}

Failure view_is_paused() {
  Failure failure;
  failure.set(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "the live view is paused",
              "Call live_views.resume().");
  return failure;
}

void report_failure(Database& database, const Failure& failure) {
  LWLockAcquire(lock(), LW_EXCLUSIVE);
  const bool is_new = failure && failure.message != database.failure.message;
  database.failure = failure;
  LWLockRelease(lock());
  if (!is_new) return;
  ereport(LOG, errcode(failure.sqlstate), errmsg("%s", failure.message.data()),
          errhint("%s", failure.hint.data()));
}

void raise_failure(const Failure& failure) {
  ereport(ERROR, errcode(failure.sqlstate), errmsg("%s", failure.message.data()),
          failure.hint[0] == '\0' ? 0 : errhint("%s", failure.hint.data()));
}

}  // namespace live_views::shared
