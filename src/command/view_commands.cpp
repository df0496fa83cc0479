#include "command/view_commands.hpp"

#include <utility>

#include "catalog/live_view.hpp"
#include "catalog/saved_settings.hpp"
#include "command/admission.hpp"
#include "command/keyword.hpp"
#include "pg/list.hpp"
#include "pg/maintenance.hpp"
#include "pg/nodes.hpp"
#include "read/executor_hooks.hpp"
#include "shared/own_writes.hpp"
#include "subscribe/hooks.hpp"

extern "C" {
#include "commands/tablecmds.h"
}

namespace live_views::command {
namespace {

bool names_live(const char* access_method) {
  return strcmp(access_method == nullptr ? default_table_access_method : access_method,
                catalog::kAccessMethod) == 0;
}

bool says_live(const Utility& utility) {
  return utility.context != PROCESS_UTILITY_SUBCOMMAND &&
         is_spelled_live(*utility.statement, utility.source);
}

void refuse_live_table(const char* access_method) {
  // REFRESH CONCURRENTLY makes temporary tables, with whatever the default is.
  if (!names_live(access_method) || OidIsValid(read::current_refresh.view)) return;
  ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
          errmsg("only materialized views can use access method \"live\""),
          errhint("Use CREATE LIVE VIEW."));
}

bool creates_live_view(const Utility& utility, const CreateTableAsStmt& statement) {
  const char* access_method = statement.into->accessMethod;
  if (statement.objtype != OBJECT_MATVIEW) return false;
  if (!says_live(utility)) return names_live(access_method);
  if (access_method != nullptr && !names_live(access_method)) {
    ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
            errmsg("a live view cannot use access method \"%s\"", access_method));
  }
  return true;
}

Oid find_relation(const RangeVar* name) {
  return name == nullptr ? InvalidOid : RangeVarGetRelid(name, NoLock, true);
}

/// From version 17, a partitioned table can have an access method, which its partitions take.
bool takes_default_method(const CreateStmt& statement) {
  if (statement.partspec != nullptr) return false;
  if (statement.partbound == nullptr) return true;
  const Oid parent = find_relation(linitial_node(RangeVar, statement.inhRelations));
  HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(parent));
  return row == nullptr || !OidIsValid(reinterpret_cast<Form_pg_class>(GETSTRUCT(row))->relam);
}

void require_live_if_found(const RangeVar* name) {
  if (const Oid relation = find_relation(name); OidIsValid(relation)) {
    catalog::require_live_view(relation);
  }
}

/// The names in a command on materialized views: each a RangeVar, or a list of strings.
List* named_materialized_views(Node* tree) {
  const auto if_matview = [](ObjectType type, void* name) {
    return type == OBJECT_MATVIEW && name != nullptr ? list_make1(name) : NIL;
  };
  if (auto* drop = NODE_AS(DropStmt, tree)) {
    return drop->removeType == OBJECT_MATVIEW ? drop->objects : NIL;
  }
  if (auto* alter = NODE_AS(AlterTableStmt, tree))
    return if_matview(alter->objtype, alter->relation);
  if (auto* rename = NODE_AS(RenameStmt, tree)) {
    const bool of_column = rename->renameType == OBJECT_COLUMN;
    return if_matview(of_column ? rename->relationType : rename->renameType, rename->relation);
  }
  if (auto* move = NODE_AS(AlterObjectSchemaStmt, tree)) {
    return if_matview(move->objectType, move->relation);
  }
  if (auto* depend = NODE_AS(AlterObjectDependsStmt, tree)) {
    return if_matview(depend->objectType, depend->relation);
  }
  if (auto* comment = NODE_AS(CommentStmt, tree))
    return if_matview(comment->objtype, comment->object);
  if (auto* label = NODE_AS(SecLabelStmt, tree)) return if_matview(label->objtype, label->object);
  if (auto* refresh = NODE_AS(RefreshMatViewStmt, tree)) return list_make1(refresh->relation);
  return NIL;
}

}  // namespace

void check_targets_of_live_spelling(const Utility& utility) {
  if (const auto* move = NODE_AS(AlterTableMoveAllStmt, utility.tree());
      move != nullptr && says_live(utility)) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("ALL IN TABLESPACE cannot be limited to live views"),
            errhint("Use ALTER MATERIALIZED VIEW ALL IN TABLESPACE."));
  }
  const List* names = named_materialized_views(utility.tree());
  if (names == NIL || !says_live(utility)) return;
  for (Node* name : pg::Each<Node>(names)) {
    require_live_if_found(IsA(name, List) ? makeRangeVarFromNameList(castNode(List, name))
                                          : castNode(RangeVar, name));
  }
}

void create_table_as(const Utility& utility) {
  const auto& statement = *castNode(CreateTableAsStmt, utility.tree());
  if (creates_live_view(utility, statement)) {
    return create_live_view(utility, pg::copy_node(&statement));
  }
  refuse_live_table(statement.into->accessMethod);
  utility.run();
}

/// It is created empty, so that its query runs only once it is accepted, and as the worker runs it.
void create_live_view(const Utility& utility, CreateTableAsStmt* statement) {
  require_extension();
  IntoClause& into = *statement->into;
  into.accessMethod = pstrdup(catalog::kAccessMethod);
  const bool with_data = !std::exchange(into.skipData, true);
  const Oid schema = RangeVarGetCreationNamespace(into.rel);
  const bool existed = OidIsValid(get_relname_relid(into.rel->relname, schema));
  const int settings_level = apply_own_options(&into.options);
  utility.with_tree(statement).run();
  CommandCounterIncrement();
  const Oid view = get_relname_relid(into.rel->relname, schema);
  if (!existed) admit(view, with_data);
  AtEOXact_GUC(true, settings_level);
  if (existed || !with_data) return;
  const uint64 rows = fill(view, utility.source);
  if (utility.completion != nullptr) SetQueryCompletion(utility.completion, CMDTAG_SELECT, rows);
}

void create_table(const Utility& utility) {
  const auto& statement = *castNode(CreateStmt, utility.tree());
  if (statement.accessMethod != nullptr || takes_default_method(statement)) {
    refuse_live_table(statement.accessMethod);
  }
  utility.run();
}

void refresh(const Utility& utility) {
  const auto& statement = *castNode(RefreshMatViewStmt, utility.tree());
  if (!catalog::is_live_view(find_relation(statement.relation))) return utility.run();
  PreventCommandIfReadOnly("REFRESH MATERIALIZED VIEW");
  const Oid view = pg::lock_for_refresh(statement.relation,
                                        statement.concurrent ? ExclusiveLock : AccessExclusiveLock);
  if (!catalog::is_live_view(view)) return utility.run();

  const int settings_level = NewGUCNestLevel();
  catalog::apply_settings(catalog::saved_settings(view));
  catalog::apply_setting("row_security", "on");
  const read::Refresh outer = std::exchange(read::current_refresh, {view, utility.source});
  PG_TRY();
  {
    subscribe::log_rewrite(
        view, [](void* command) { static_cast<const Utility*>(command)->run(); },
        const_cast<Utility*>(&utility));
  }
  PG_FINALLY();
  { read::current_refresh = outer; }
  PG_END_TRY();
  AtEOXact_GUC(false, settings_level);
  CommandCounterIncrement();
  catalog::note_refresh(view);
  shared::launch_at_commit(MyDatabaseId);
}

void alter_table(const Utility& utility) {
  auto* statement = castNode(AlterTableStmt, utility.tree());
  const AlterTableCmd* change = nullptr;
  for (const auto* command : pg::Each<AlterTableCmd>(statement->cmds)) {
    if (command->subtype == AT_SetAccessMethod) change = command;
  }
  const Oid relation =
      change == nullptr ? InvalidOid : AlterTableLookupRelation(statement, AccessExclusiveLock);
  if (!OidIsValid(relation)) return utility.run();
  const char kind = get_rel_relkind(relation);
  const bool only_resets = kind == RELKIND_PARTITIONED_TABLE && change->name == nullptr;
  if (kind != RELKIND_MATVIEW && !only_resets) refuse_live_table(change->name);

  const bool was_live = catalog::is_live_view(relation);
  utility.run();
  CommandCounterIncrement();
  if (catalog::is_live_view(relation) == was_live) return;
  if (was_live) {
    catalog::forget_settings(relation);
    subscribe::forget_view(relation);
  } else {
    admit(relation, false);
  }
}

/// EXPLAIN ANALYZE would create the relation without passing through ProcessUtility.
void explain(const Utility& utility) {
  const auto& statement = *castNode(ExplainStmt, utility.tree());
  const auto* query = NODE_AS(Query, statement.query);
  const auto* create = query == nullptr ? nullptr : NODE_AS(CreateTableAsStmt, query->utilityStmt);
  for (auto* option : pg::Each<DefElem>(create == nullptr ? NIL : statement.options)) {
    if (strcmp(option->defname, "analyze") != 0 || !defGetBoolean(option)) continue;
    if (creates_live_view(utility, *create)) {
      ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
              errmsg("EXPLAIN ANALYZE cannot create a live view"),
              errhint("Explain its query, or call live_views.explain() once it exists."));
    }
    refuse_live_table(create->into->accessMethod);
  }
  utility.run();
}

/// COPY reads a relation without the executor, and so is given a query instead.
void copy(const Utility& utility) {
  const auto& statement = *castNode(CopyStmt, utility.tree());
  if (statement.is_from || !catalog::is_live_view(find_relation(statement.relation))) {
    return utility.run();
  }
  CopyStmt* from_query = pg::copy_node(&statement);
  SelectStmt* select = makeNode(SelectStmt);
  select->fromClause = list_make1(std::exchange(from_query->relation, nullptr));
  List* columns = std::exchange(from_query->attlist, nullptr);
  for (Node* column : pg::Each<Node>(columns == NIL ? list_make1(makeNode(A_Star)) : columns)) {
    ColumnRef* reference = makeNode(ColumnRef);
    reference->fields = list_make1(column);
    ResTarget* target = makeNode(ResTarget);
    target->val = pg::as_node(reference);
    reference->location = target->location = -1;
    select->targetList = lappend(select->targetList, target);
  }
  from_query->query = pg::as_node(select);
  utility.with_tree(from_query).run();
}

}  // namespace live_views::command
