#include "command/replace.hpp"

#include "catalog/live_view.hpp"
#include "catalog/saved_settings.hpp"
#include "command/admission.hpp"
#include "command/dependency_loop.hpp"
#include "command/keyword.hpp"
#include "command/view_commands.hpp"
#include "pg/list.hpp"
#include "pg/nodes.hpp"
#include "subscribe/hooks.hpp"

extern "C" {
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "commands/view.h"
#include "parser/analyze.h"
}

namespace live_views::command {
namespace {

CreateTableAsStmt* analyze_as_creation(const Utility& utility, ViewStmt* view) {
  if (view->withCheckOption != NO_CHECK_OPTION) {
    ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("a live view cannot have a check option"));
  }
  CreateTableAsStmt* create = makeNode(CreateTableAsStmt);
  create->objtype = OBJECT_MATVIEW;
  create->query = view->query;
  create->into = makeNode(IntoClause);
  create->into->rel = view->view;
  create->into->rel->relpersistence = RELPERSISTENCE_PERMANENT;
  create->into->colNames = view->aliases;
  create->into->options = view->options;
  RawStmt* raw = makeNode(RawStmt);
  raw->stmt = pg::as_node(create);
  raw->stmt_location = utility.statement->stmt_location;
  raw->stmt_len = utility.statement->stmt_len;
  const Query* query = parse_analyze_fixedparams(raw, utility.source, nullptr, 0, nullptr);
  return castNode(CreateTableAsStmt, query->utilityStmt);
}

/// Also gives the query's columns the names from the list.
TupleDesc name_columns(Query* query, const List* names) {
  int count = 0;
  for (auto* column : pg::Each<TargetEntry>(query->targetList)) {
    if (column->resjunk) continue;
    if (count < list_length(names)) column->resname = strVal(list_nth(names, count));
    ++count;
  }
  if (list_length(names) > count) {
    ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("too many column names were specified"));
  }
  return ExecCleanTypeFromTL(query->targetList);
}

void check_columns_are_kept(TupleDesc before, TupleDesc after) {
  const auto describe = [](const FormData_pg_attribute* column) {
    return psprintf("%s %s", quote_identifier(NameStr(column->attname)),
                    format_type_with_typemod(column->atttypid, column->atttypmod));
  };
  for (int index = 0; index < before->natts; ++index) {
    const FormData_pg_attribute* old_column = TupleDescAttr(before, index);
    const auto* new_column = index < after->natts ? TupleDescAttr(after, index) : nullptr;
    const bool same =
        new_column != nullptr && strcmp(describe(old_column), describe(new_column)) == 0;
    if (same && old_column->attcollation == new_column->attcollation) continue;
    const char* fate = new_column == nullptr ? "be dropped"
                       : same                ? "change its collation"
                                             : psprintf("become %s", describe(new_column));
    ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
            errmsg("cannot change or drop columns of a live view"),
            errdetail("Column %s would %s.", describe(old_column), fate),
            errhint("New columns can only be added at the end."));
  }
}

AlterTableStmt* alter_statement(Oid view, List* commands) {
  AlterTableStmt* statement = makeNode(AlterTableStmt);
  statement->relation = catalog::qualified_name(view);
  statement->objtype = OBJECT_MATVIEW;
  statement->cmds = commands;
  return statement;
}

AlterTableCmd* alteration(AlterTableType type, void* definition) {
  AlterTableCmd* command = makeNode(AlterTableCmd);
  command->subtype = type;
  command->def = pg::as_node(definition);
  return command;
}

void set_kind(Oid relation, char kind) {
  Relation classes = table_open(RelationRelationId, RowExclusiveLock);
  HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relation));
  reinterpret_cast<Form_pg_class>(GETSTRUCT(row))->relkind = kind;
  CatalogTupleUpdate(classes, &row->t_self, row);
  table_close(classes, RowExclusiveLock);
  CommandCounterIncrement();
}

/// The server adds columns only to tables, and what that takes changes even between minor releases.
/// So the view, which no one else can open, is a table for a moment. It is emptied first, since a
/// domain might not allow NULL in the rows that it has.
void add_columns(Oid view, int existing, TupleDesc all, const char* source) {
  List* commands = NIL;
  for (int index = existing; index < all->natts; ++index) {
    const FormData_pg_attribute* column = TupleDescAttr(all, index);
    if (type_is_collatable(column->atttypid) && !OidIsValid(column->attcollation)) {
      ereport(ERROR, errcode(ERRCODE_INDETERMINATE_COLLATION),
              errmsg("the collation of column \"%s\" is ambiguous", NameStr(column->attname)),
              errhint("Add a COLLATE clause."));
    }
    commands = lappend(
        commands, alteration(AT_AddColumn, makeColumnDef(NameStr(column->attname), column->atttypid,
                                                         column->atttypmod, column->attcollation)));
  }
  if (commands == NIL) return;
  RefreshMatViewStmt* empty = makeNode(RefreshMatViewStmt);
  empty->relation = catalog::qualified_name(view);
  empty->skipData = true;
  pg::refresh_materialized_view(empty, source);
  CommandCounterIncrement();
  set_kind(view, RELKIND_RELATION);
  // A command that contains this one, such as CREATE EXTENSION, may be collecting its parts.
  EventTriggerAlterTableStart(pg::as_node(alter_statement(view, commands)));
  AlterTableInternal(view, commands, false);
  EventTriggerAlterTableEnd();
  CommandCounterIncrement();
  set_kind(view, RELKIND_MATVIEW);
}

struct Replacement {
  Oid view;
  const IntoClause* into;
  const char* source;

  void run() const {
    auto* query = castNode(Query, pg::as_node(into->viewQuery));
    TupleDesc columns = name_columns(query, into->colNames);
    Relation relation = table_open(view, NoLock);
    CheckTableNotInUse(relation, "CREATE OR REPLACE LIVE VIEW");
    check_columns_are_kept(RelationGetDescr(relation), columns);
    const int existing = RelationGetNumberOfAttributes(relation);
    table_close(relation, NoLock);

    // Refuses an extension's script that would replace a view which is not its own.
    const ObjectAddress address{RelationRelationId, view, 0};
    recordDependencyOnCurrentExtension(&address, true);
    add_columns(view, existing, columns, source);
    StoreViewQuery(view, query, true);
    CommandCounterIncrement();
    const bool paused = catalog::is_paused(view);
    admit(view, true);
    refuse_dependency_loop(view);
    catalog::set_paused(view, paused);
    fill(view, source);
  }
};

}  // namespace

void create_view(const Utility& utility) {
  const auto& statement = *castNode(ViewStmt, utility.tree());
  if (statement.view->relpersistence != RELPERSISTENCE_UNLOGGED ||
      !is_spelled_live(*utility.statement, utility.source)) {
    return utility.run();
  }
  PreventCommandIfReadOnly("CREATE OR REPLACE LIVE VIEW");
  require_extension();
  CreateTableAsStmt* create = analyze_as_creation(utility, pg::copy_node(&statement));
  Oid view = InvalidOid;
  RangeVarGetAndCheckCreationNamespace(create->into->rel, AccessExclusiveLock, &view);
  if (!OidIsValid(view)) return create_live_view(utility, create);
  catalog::require_live_view(view);
  const int settings_level = apply_own_options(&create->into->options);
  Replacement replacement{view, create->into, utility.source};
  subscribe::log_rewrite(
      view, [](void* self) { static_cast<Replacement*>(self)->run(); }, &replacement);
  AtEOXact_GUC(true, settings_level);
  // Event triggers and other extensions' hooks learn only of commands that the server runs.
  List* set_options = list_make1(alteration(AT_SetRelOptions, create->into->options));
  utility.with_tree(alter_statement(view, set_options)).run();
}

}  // namespace live_views::command
