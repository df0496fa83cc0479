#include "catalog/heap_rows.hpp"
#include "catalog/saved_settings.hpp"
#include "command/hooks.hpp"
#include "command/keyword.hpp"
#include "plan/translate/server_plan.hpp"
#include "read/executor_hooks.hpp"
#include "shared/clean_marks.hpp"
#include "shared/options.hpp"
#include "shared/own_writes.hpp"
#include "subscribe/hooks.hpp"
#include "worker/launch/launcher.hpp"

extern "C" {
PG_MODULE_MAGIC;
PGDLLEXPORT void _PG_init();  // NOLINT(*-identifier*)
}

void _PG_init() {
  using namespace live_views;
  if (!process_shared_preload_libraries_in_progress) {
    const char* others = shared_preload_libraries_string;
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("live_views must be loaded through shared_preload_libraries"),
            errhint("Add \"shared_preload_libraries = '%s%slive_views'\" to postgresql.conf and "
                    "restart the server.",
                    superuser() ? others : "", superuser() && *others != '\0' ? ", " : ""));
  }
  subscribe::install_hooks();
  shared::define_options();
  shared::install_state();
  shared::install_clean_marks();
  shared::install_commit_callbacks();
  catalog::install_label_provider();
  catalog::install_own_planner_hooks([] {
    plan::install_hooks();
    read::install_hooks();
  });
  command::install_hooks();
  if (shared::options.keyword) command::install_keyword();
  if (!IsBinaryUpgrade) worker::register_launcher();
}
