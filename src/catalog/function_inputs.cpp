#include "catalog/function_inputs.hpp"

#include <array>
#include <string_view>

#include "catalog/looked_up_inputs.hpp"
#include "catalog/object_names.hpp"
#include "catalog/parsing_inputs.hpp"
#include "catalog/refusal.hpp"
#include "catalog/relation_inputs.hpp"
#include "pg/list.hpp"
#include "pg/nodes.hpp"

extern "C" {
#include "catalog/pg_language.h"
#include "executor/functions.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "utils/regproc.h"
}

namespace live_views::catalog {
namespace {

using namespace std::string_view_literals;

constexpr const char* kUnseenChange =
    "Its result can change without a change to any table that the view reads.";

[[noreturn]] void refuse_function(Oid function, const char* kind, const char* detail,
                                  const char* hint = nullptr) {
  refuse(psprintf("call %sfunction %s", kind, format_procedure(function)), detail, hint);
}

/// Of the built-in stable functions, these report on the session, the server or the catalogs. The
/// others depend only on the saved settings and on the types that the fingerprint follows.
bool reports_on_server(std::string_view name) {
  constexpr std::array kHarmless = {"pg_typeof"sv, "pg_collation_for"sv, "pg_input_is_valid"sv,
                                    "pg_input_error_info"sv, "current_user"sv};
  constexpr std::array kPrefixes = {"pg_"sv,
                                    "has_"sv,
                                    "reg"sv,
                                    "to_reg"sv,
                                    "current_"sv,
                                    "inet_client"sv,
                                    "inet_server"sv,
                                    "txid_"sv,
                                    "aclitem"sv,
                                    "mxid_age"sv,
                                    "session_user"sv,
                                    "system_user"sv,
                                    "getpgusername"sv,
                                    "version"sv,
                                    "statement_timestamp"sv,
                                    "row_security_active"sv,
                                    "format_type"sv,
                                    "oidvectortypes"sv};
  if (std::ranges::find(kHarmless, name) != kHarmless.end()) return false;
  return name.ends_with("_description") || name.find("_to_xml") != std::string_view::npos ||
         std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

/// A body that is kept as text turns such a literal into the time at which it is parsed.
struct MomentFinder {
  const char* source;

  bool operator()(Node* node) {
    const auto* literal = NODE_AS(Const, node);
    if (literal == nullptr) return pg::walk_children(node, *this);
    if (literal->location < 0 || TypeCategory(literal->consttype) != TYPCATEGORY_DATETIME)
      return false;
    const char* text = source + literal->location;
    text += strspn(text, "eE' ");
    constexpr std::array kMoments = {"now"sv, "today"sv, "tomorrow"sv, "yesterday"sv};
    return std::ranges::any_of(kMoments, [&](std::string_view moment) {
      return pg_strncasecmp(text, moment.data(), moment.size()) == 0;
    });
  }
};

void add_clock(Inputs& inputs, Enclosure enclosure) {
  inputs.uses_clock = true;
  if (enclosure.function != nullptr) inputs.opaque_function = enclosure.function;
}

void add_stable_builtin(Inputs& inputs, const FormData_pg_proc& function, Enclosure enclosure) {
  const std::string_view name = NameStr(function.proname);
  if (function.oid == F_NOW || function.oid == F_TRANSACTION_TIMESTAMP ||
      function.oid == F_AGE_TIMESTAMP || function.oid == F_AGE_TIMESTAMPTZ) {
    add_clock(inputs, enclosure);
  } else if (!enclosure.is_declared_immutable &&
             (function.oid == F_AGE_XID || reports_on_server(name))) {
    refuse_function(function.oid, "", kUnseenChange,
                    name == "statement_timestamp" ? "Use now() instead." : nullptr);
  }
}

bool keeps_its_offset(const pg_tz* zone) {
  const pg_time_t yesterday = timestamptz_to_time_t(GetCurrentTimestamp()) - SECS_PER_DAY;
  pg_time_t change = 0;
  long offset = 0;
  int is_summer = 0;
  return pg_next_dst_boundary(&yesterday, &offset, &is_summer, &change, &offset, &is_summer,
                              zone) == 0;
}

/// A time without a date is placed in a zone by the offset that the zone has today.
void add_offset_of_today(Inputs& inputs, const FormData_pg_proc& function, const FuncExpr& call,
                         Enclosure enclosure) {
  const bool is_cast = function.oid == F_TIMETZ_TIME;
  const bool moves_time =
      function.prorettype == TIMETZOID && strcmp(NameStr(function.proname), "timezone") == 0;
  // A reading of the clock is computed again at every tick anyway.
  if ((!is_cast && !moves_time) || IsA(llast(call.args), SQLValueFunction)) return;
  const pg_tz* zone = session_timezone;
  if (list_length(call.args) == 2) {
    const auto* name = NODE_AS(Const, linitial(call.args));
    const bool is_known = name != nullptr && !name->constisnull;
    zone = is_known ? pg_tzset(TextDatumGetCString(name->constvalue)) : nullptr;
  }
  if (zone != nullptr && keeps_its_offset(zone)) return;
  add_unseen_changes(inputs, pstrdup(NameStr(function.proname)), enclosure);
}

void explain_body_error(void* name) {
  errposition(0);  // It counts from the start of the body, not of the statement.
  errcontext("function \"%s\", which a live view runs with search_path = pg_catalog, pg_temp",
             static_cast<const char*>(name));
}

void add_sql_body(Inputs& inputs, HeapTuple function, Node* call, Enclosure enclosure) {
  auto* form = reinterpret_cast<Form_pg_proc>(GETSTRUCT(function));
  ErrorContextCallback context{error_context_stack, explain_body_error, NameStr(form->proname)};
  error_context_stack = &context;
  Oid user = InvalidOid;
  int security_flags = 0;
  GetUserIdAndSecContext(&user, &security_flags);
  if (form->prosecdef) SetUserIdAndSecContext(form->proowner, security_flags);
  const int settings_level = NewGUCNestLevel();
  bool no_settings = false;
  const Datum settings = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_proconfig, &no_settings);
  if (!no_settings) {
    ProcessGUCArray(DatumGetArrayTypeP(settings), superuser() ? PGC_SUSET : PGC_USERSET,
                    PGC_S_SESSION, GUC_ACTION_SAVE);
  }

  if (enclosure.function == nullptr) enclosure.function = pstrdup(NameStr(form->proname));
  enclosure.is_declared_immutable =
      enclosure.is_declared_immutable || form->provolatile == PROVOLATILE_IMMUTABLE;
  for (auto* query : pg::Each<Query>(parse_sql_body(function, call))) {
    if (text_field(function, Anum_pg_proc_prosqlbody) == nullptr &&
        MomentFinder{text_field(function, Anum_pg_proc_prosrc)}(pg::as_node(query))) {
      refuse_function(form->oid, "", "It has a literal such as 'now' or 'today'.",
                      "Use now() or current_date instead.");
    }
    add_tree(inputs, pg::as_node(rewrite_query(query)), enclosure);
  }

  AtEOXact_GUC(true, settings_level);
  SetUserIdAndSecContext(user, security_flags);
  error_context_stack = context.previous;
}

bool can_parse_body(const FormData_pg_proc& function, const Node* call) {
  if (function.prolang != SQLlanguageId) return false;
  if (call != nullptr && (IsA(call, FuncExpr) || IsA(call, OpExpr))) return true;
  const Oid* arguments = function.proargtypes.values;
  return std::none_of(arguments, arguments + function.pronargs,
                      [](Oid type) { return IsPolymorphicType(type); });
}

/// The parser leaves default arguments to the planner.
void add_default_arguments(Inputs& inputs, HeapTuple function, const FuncExpr* call,
                           Enclosure enclosure) {
  if (call == nullptr ||
      list_length(call->args) >= reinterpret_cast<Form_pg_proc>(GETSTRUCT(function))->pronargs)
    return;
  List* given = NIL;
  for (Node* argument : pg::Each<Node>(call->args)) {
    const auto* named = NODE_AS(NamedArgExpr, argument);
    given = lappend(given, named == nullptr ? argument : pg::as_node(named->arg));
  }
  List* all =
      expand_function_arguments(pg::copy_node(call->args), false, call->funcresulttype, function);
  add_tree(inputs, pg::as_node(list_difference(all, given)), enclosure);
}

/// The names in a polymorphic body stand for other objects with each type of argument.
bool is_new_call(Inputs& inputs, const FormData_pg_proc& function, Node* call,
                 Enclosure enclosure) {
  List* key = list_make2_oid(function.oid, static_cast<Oid>(enclosure.is_declared_immutable));
  for (int index = 0; index < function.pronargs; ++index) {
    key = lappend_oid(key, get_call_expr_argtype(call, index));
  }
  if (list_member(inputs.calls, key)) return false;
  inputs.calls = lappend(inputs.calls, key);
  return true;
}

void add_user_function(Inputs& inputs, HeapTuple function, Node* call, Enclosure enclosure) {
  const auto& form = *reinterpret_cast<Form_pg_proc>(GETSTRUCT(function));
  const bool parsable = form.prokind != PROKIND_AGGREGATE && can_parse_body(form, call);
  if (!parsable && form.provolatile == PROVOLATILE_STABLE && !enclosure.is_declared_immutable) {
    refuse_function(form.oid, "stable ",
                    "It may read tables or the clock, and its body cannot be examined.",
                    "Declare it IMMUTABLE if it reads neither, or write it in SQL.");
  }
  add_default_arguments(inputs, function, NODE_AS(FuncExpr, call), enclosure);
  if (form.prokind != PROKIND_AGGREGATE && !parsable) return follow_function(inputs, form.oid);
  add_version(inputs, function);
  if (!is_new_call(inputs, form, call, enclosure)) return;
  if (parsable) return add_sql_body(inputs, function, call, enclosure);
  // An aggregate is labelled immutable whatever its parts are, and few label those at all.
  enclosure.is_declared_immutable = true;
  for (const Oid part : pg::Each<Oid>(aggregate_parts(form.oid))) {
    add_function(inputs, part, nullptr, enclosure);
  }
}

}  // namespace

char* text_field(HeapTuple function, AttrNumber field) {
  bool is_null = false;
  const Datum value = SysCacheGetAttr(PROCOID, function, field, &is_null);
  return is_null ? nullptr : TextDatumGetCString(value);
}

List* aggregate_parts(Oid aggregate) {
  HeapTuple row = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
  if (row == nullptr) elog(ERROR, "cache lookup failed for aggregate %u", aggregate);
  const auto& form = *reinterpret_cast<Form_pg_aggregate>(GETSTRUCT(row));
  List* parts = NIL;
  for (const Oid part : {form.aggtransfn, form.aggfinalfn, form.aggmtransfn, form.aggminvtransfn,
                         form.aggmfinalfn}) {
    if (OidIsValid(part)) parts = lappend_oid(parts, part);
  }
  ReleaseSysCache(row);
  return parts;
}

List* parse_sql_body(HeapTuple function, Node* call) {
  if (const char* stored = text_field(function, Anum_pg_proc_prosqlbody)) {
    auto* body = static_cast<Node*>(stringToNode(stored));
    return IsA(body, List) ? linitial_node(List, castNode(List, body)) : list_make1(body);
  }
  const char* source = text_field(function, Anum_pg_proc_prosrc);
  SQLFunctionParseInfoPtr arguments = prepare_sql_fn_parse_info(function, call, InvalidOid);
  const ParserSetupHook set_up = [](ParseState* state, void* info) {
    sql_fn_parser_setup(state, static_cast<SQLFunctionParseInfoPtr>(info));
  };
  List* queries = NIL;
  for (auto* statement : pg::Each<RawStmt>(pg_parse_query(source))) {
    queries = lappend(queries, parse_analyze_withcb(statement, source, set_up, arguments, nullptr));
  }
  return queries;
}

void add_function(Inputs& inputs, Oid function, Node* call, Enclosure enclosure) {
  check_stack_depth();
  HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
  if (row == nullptr) elog(ERROR, "cache lookup failed for function %u", function);
  const auto& form = *reinterpret_cast<Form_pg_proc>(GETSTRUCT(row));
  const bool builtin = function < FirstNormalObjectId;
  if (form.provolatile == PROVOLATILE_VOLATILE && (builtin || !enclosure.is_declared_immutable)) {
    refuse_function(function, "volatile ", "Its result can differ from one call to the next.",
                    builtin ? nullptr : "Declare it IMMUTABLE or STABLE if it is.");
  }
  // The operators see to the clock of the query's own casts from text.
  const bool is_own_cast = enclosure.function == nullptr && NODE_AS(CoerceViaIO, call) != nullptr;
  if (builtin && !is_own_cast) add_version(inputs, row);
  if (!builtin) {
    add_user_function(inputs, row, call, enclosure);
  } else if (form.provolatile == PROVOLATILE_STABLE) {
    add_stable_builtin(inputs, form, enclosure);
    if (const auto* direct = NODE_AS(FuncExpr, call)) {
      add_validated_type(inputs, row, *direct, enclosure);
      add_offset_of_today(inputs, form, *direct, enclosure);
    }
  }
  ReleaseSysCache(row);
}

void add_value_function(Inputs& inputs, const SQLValueFunction& function, Enclosure enclosure) {
  switch (function.op) {
    case SVFOP_CURRENT_ROLE:
    case SVFOP_CURRENT_USER:
    case SVFOP_USER: inputs.mix_text(GetUserNameFromId(GetUserId(), false)); break;
    case SVFOP_SESSION_USER: refuse("use SESSION_USER", kUnseenChange);
    case SVFOP_CURRENT_CATALOG: refuse("use CURRENT_CATALOG", kUnseenChange);
    case SVFOP_CURRENT_SCHEMA: refuse("use CURRENT_SCHEMA", kUnseenChange);
    default: add_clock(inputs, enclosure);
  }
}

void add_parsed_times(Inputs& inputs, Oid type) {
  constexpr std::array<Oid, 5> kTimes = {TIMETZOID, TIMEOID, DATEOID, TIMESTAMPOID, TIMESTAMPTZOID};
  if (!holds_type(type, kTimes)) return;
  inputs.parses_times = true;
  // Text without an offset gets today's.
  if (holds_type(type, std::span(kTimes).first(1)) && !keeps_its_offset(session_timezone)) {
    add_unseen_changes(inputs, "timetz_in", {});
  }
}

}  // namespace live_views::catalog
