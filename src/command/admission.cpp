#include "command/admission.hpp"

#include "catalog/live_view.hpp"
#include "catalog/refusal.hpp"
#include "catalog/saved_settings.hpp"
#include "catalog/table_guard.hpp"
#include "eval/environment.hpp"
#include "pg/list.hpp"
#include "plan/compile_view.hpp"
#include "shared/options.hpp"
#include "shared/own_writes.hpp"
#include "shared/requirements.hpp"

namespace live_views::command {
namespace {

void require_ready_server(Oid view) {
  const shared::Database* database = shared::find_database();
  // Workers that have views, or are just being started, need no more room.
  const bool has_workers =
      database != nullptr && (database->first_lane().pid != 0 || !database->failure);
  if (const shared::Failure failure = shared::unmet_requirement(has_workers ? 0 : 2)) {
    shared::raise_failure(failure);
  }
  LWLockAcquire(shared::lock(), LW_SHARED);
  const bool has_room = shared::find_view(view) != nullptr || shared::has_room_for_view();
  LWLockRelease(shared::lock());
  if (!has_room || list_length(catalog::list_live_views()) > shared::options.max_views) {
    shared::raise_failure(shared::too_many_views());
  }
}

/// The construct that has no operator, or null.
const char* why_recomputed(const catalog::Inputs& inputs, Relation view) {
  return pg::entry([&]() -> const char* {
    std::string construct;
    const catalog::NoTablesScope planner_folds_functions;
    try {
      plan::compile_view(inputs, std::make_shared<eval::Environment>(view->rd_rel->relowner, ""));
    } catch (const eval::NotIncremental& reason) {
      construct = reason.what();
    }
    return construct.empty() ? nullptr : pg::call([&] { return pstrdup(construct.c_str()); });
  });
}

void check_query(Oid oid) {
  catalog::lock_all_tables(oid);
  Relation view = relation_open(oid, NoLock);
  const catalog::Caller caller = catalog::become_owner(view);
  const catalog::Inputs inputs = catalog::analyze_view(view);
  const char* construct = why_recomputed(inputs, view);
  catalog::leave_owner(caller);
  if (construct != nullptr) {
    ereport(NOTICE,
            errmsg("live view \"%s\" will be recomputed when its sources change",
                   RelationGetRelationName(view)),
            errdetail("There is no incremental method for %s.", construct));
  }
  relation_close(view, NoLock);
}

/// A restore creates views empty, before the rights and objects that their functions need, and
/// must not fail for a setting.
bool is_being_restored(Oid view) {
  return IsBinaryUpgrade || (!check_function_bodies && !catalog::is_populated(view));
}

}  // namespace

void require_extension() {
  if (OidIsValid(catalog::live_access_method())) return;
  ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
          errmsg("extension \"live_views\" is not installed in this database"),
          errhint("Run CREATE EXTENSION live_views."));
}

int apply_own_options(List** options) {
  const int settings_level = NewGUCNestLevel();
  List* others = NIL;
  for (auto* option : pg::Each<DefElem>(*options)) {
    if (option->defnamespace == nullptr && strcmp(option->defname, "refresh_interval") == 0) {
      catalog::apply_setting("live_views.refresh_interval", defGetString(option));
    } else {
      others = lappend(others, option);
    }
  }
  *options = others;
  return settings_level;
}

void admit(Oid view, bool will_be_filled) {
  CommandCounterIncrement();
  if (get_rel_persistence(view) == RELPERSISTENCE_TEMP) {
    catalog::refuse("be temporary", "The worker cannot write to another session's relations.");
  }
  catalog::save_current_settings(view);
  shared::launch_at_commit(MyDatabaseId);
  if (!will_be_filled && is_being_restored(view)) return;
  require_ready_server(view);
  check_query(view);
}

uint64 fill(Oid view, const char* source) {
  const catalog::Inputs inputs = catalog::analyze_as_owner(view);
  RefreshMatViewStmt* refresh = makeNode(RefreshMatViewStmt);
  refresh->relation = catalog::qualified_name(view);
  const int settings_level = NewGUCNestLevel();
  catalog::apply_setting("search_path", catalog::kSearchPath);
  catalog::apply_setting("row_security", "on");
  uint64 rows = 0;
  catalog::with_table_guard(inputs.relations,
                            [&] { rows = pg::refresh_materialized_view(refresh, source); });
  AtEOXact_GUC(false, settings_level);
  CommandCounterIncrement();
  return rows;
}

}  // namespace live_views::command
