#include "catalog/looked_up_inputs.hpp"

#include <string_view>
#include <utility>

#include "catalog/relation_inputs.hpp"
#include "pg/compat.hpp"
#include "pg/list.hpp"
#include "pg/nodes.hpp"
#include "pg/plans.hpp"

extern "C" {
#include "catalog/pg_cast.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_language.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_config_map.h"
#include "catalog/pg_ts_dict.h"
#include "common/hashfn.h"
#include "parser/scansup.h"
#include "utils/catcache.h"
}

namespace live_views::catalog {
namespace {

template <class Form>
const Form& form_of(HeapTuple row) {
  return *reinterpret_cast<const Form*>(GETSTRUCT(row));
}

/// For a cache whose first key is a name: the objects of that name, in all schemas.
template <class Visit>
void for_each_named(int cache, const char* name, Visit visit) {
  CatCList* rows = SearchSysCacheList1(cache, CStringGetDatum(name));
  for (int index = 0; index < rows->n_members; ++index) visit(&rows->members[index]->tuple);
  ReleaseSysCacheList(rows);
}

/// Given the index on a catalog's OIDs, it skips the built-in rows.
template <class Visit>
void for_each_row(Oid catalog, Oid oid_index, Visit visit) {
  ScanKeyData key;
  ScanKeyInit(&key, 1, BTGreaterEqualStrategyNumber, F_OIDGE,
              ObjectIdGetDatum(FirstNormalObjectId));
  const bool has_index = OidIsValid(oid_index);
  Relation rows = table_open(catalog, AccessShareLock);
  SysScanDesc scan =
      systable_beginscan(rows, oid_index, has_index, nullptr, has_index ? 1 : 0, &key);
  while (HeapTuple row = systable_getnext(scan)) visit(row);
  systable_endscan(scan);
  table_close(rows, AccessShareLock);
}

/// For objects whose names may come from the data, so that all of them count.
void add_catalog(Inputs& inputs, Oid catalog, Oid oid_index = InvalidOid) {
  if (list_member_oid(inputs.whole_catalogs, catalog)) return;
  inputs.whole_catalogs = lappend_oid(inputs.whole_catalogs, catalog);
  uint64 versions = 0;
  for_each_row(catalog, oid_index, [&](HeapTuple row) {
    versions += murmurhash32(HeapTupleHeaderGetRawXmin(row->t_data) + 1);
  });
  inputs.mix(versions);
}

void add_text_search(Inputs& inputs) {
  for (const Oid catalog : {TSConfigRelationId, TSConfigMapRelationId, TSDictionaryRelationId}) {
    add_catalog(inputs, catalog);
  }
}

/// A function that uses a default configuration or dictionary has a namesake that takes one.
bool searches_text(const char* name) {
  bool found = false;
  for_each_named(PROCNAMEARGSNSP, name, [&](HeapTuple row) {
    const auto& function = form_of<FormData_pg_proc>(row);
    const Oid first = function.pronargs == 0 ? InvalidOid : function.proargtypes.values[0];
    found = found || first == REGCONFIGOID || first == REGDICTIONARYOID ||
            std::string_view(name).starts_with("ts_");
  });
  return found;
}

/// Adds what decides whether a name finds the object. Returns false if it is of no account.
bool add_candidate(Inputs& inputs, Oid object, Oid schema) {
  if (object < FirstNormalObjectId || isAnyTempNamespace(schema)) return false;
  const char* name = get_namespace_name(schema);
  if (name == nullptr) return false;
  inputs.mix(object);
  inputs.mix_text(name);
  inputs.mix(static_cast<uint64>(pg::may_use_schema(schema)));
  return true;
}

void follow_name(Inputs& inputs, const char* name) {
  if (searches_text(name)) add_text_search(inputs);
  for_each_named(PROCNAMEARGSNSP, name, [&](HeapTuple row) {
    const auto& function = form_of<FormData_pg_proc>(row);
    if (add_candidate(inputs, function.oid, function.pronamespace))
      follow_function(inputs, function.oid);
  });
  for_each_named(TYPENAMENSP, name, [&](HeapTuple row) {
    const auto& type = form_of<FormData_pg_type>(row);
    if (add_candidate(inputs, type.oid, type.typnamespace)) add_type(inputs, type.oid);
  });
  for_each_named(COLLNAMEENCNSP, name, [&](HeapTuple row) {
    const auto& collation = form_of<FormData_pg_collation>(row);
    add_candidate(inputs, collation.oid, collation.collnamespace);
  });
}

/// Any word of a body may be a name, whatever the language.
void follow_words(Inputs& inputs, char* body) {
  inputs.unparsed_bodies = lappend(inputs.unparsed_bodies, body);
  if (strstr(body, "@@") != nullptr) add_text_search(inputs);
  const auto in_word = [](char letter) {
    return isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' ||
           IS_HIGHBIT_SET(letter);
  };
  for (const char* start = body; *start != '\0'; ++start) {
    CHECK_FOR_INTERRUPTS();
    if (start != body && start[-1] == '"') {
      const auto length = static_cast<int>(strcspn(start, "\""));
      if (length < NAMEDATALEN) follow_name(inputs, pnstrdup(start, length));
    }
    if (!in_word(*start) || (start != body && in_word(start[-1]))) continue;
    int length = 0;
    while (in_word(start[length])) ++length;
    const char* word = downcase_truncate_identifier(start, length, false);
    follow_name(inputs, word);
    if (strcmp(word, "execute") != 0) continue;
    add_catalog(inputs, ProcedureRelationId, ProcedureOidIndexId);
    add_catalog(inputs, OperatorRelationId, OperatorOidIndexId);
    add_catalog(inputs, CastRelationId, CastOidIndexId);
    add_text_search(inputs);
  }
}

void follow_definition(Inputs& inputs, HeapTuple row) {
  const auto& function = form_of<FormData_pg_proc>(row);
  add_type(inputs, function.prorettype);
  for (int index = 0; index < function.pronargs; ++index) {
    add_type(inputs, function.proargtypes.values[index]);
  }
  for (const AttrNumber field : {Anum_pg_proc_prosqlbody, Anum_pg_proc_proargdefaults}) {
    if (const char* tree = text_field(row, field))
      follow_tree(inputs, pg::as_node(stringToNode(tree)));
  }
  if (function.prokind == PROKIND_AGGREGATE) {
    for (const Oid part : pg::Each<Oid>(aggregate_parts(function.oid)))
      follow_function(inputs, part);
  } else if (function.prolang != ClanguageId && function.prolang != INTERNALlanguageId) {
    follow_words(inputs, text_field(row, Anum_pg_proc_prosrc));
  }
}

struct Follower {
  Inputs& inputs;

  bool operator()(Node* node) {
    note_lookups(inputs, node);
    check_functions_in_node(
        node,
        [](Oid function, void* self) {
          follow_function(static_cast<Follower*>(self)->inputs, function);
          return false;
        },
        this);
    return pg::walk_children(node, *this);
  }
};

/// Other expressions take their type from their arguments, or are not expressions at all.
bool introduces_type(const Node* node) {
  return IsA(node, Var) || IsA(node, Const) || IsA(node, FuncExpr) || IsA(node, OpExpr) ||
         IsA(node, RowExpr) || IsA(node, CoerceViaIO) || IsA(node, CoerceToDomain) ||
         IsA(node, RelabelType) || IsA(node, ArrayCoerceExpr) || IsA(node, ConvertRowtypeExpr) ||
         IsA(node, Aggref) || IsA(node, WindowFunc) || pg::is_json_query(node);
}

/// The types that the node may make out of text, also by input functions that the query does not
/// show.
const List* parsed_types(Node* node) {
  if (const auto* call = NODE_AS(RangeTblFunction, node)) return call->funccoltypes;
  if (const auto* table = NODE_AS(TableFunc, node)) return table->coltypes;
  if (pg::is_json_query(node)) return list_make1_oid(exprType(node));
  const auto* call = NODE_AS(FuncExpr, node);
  const bool takes_text = call != nullptr && call->args != NIL &&
                          exprType(pg::as_node(linitial(call->args))) == CSTRINGOID;
  if (takes_text || IsA(node, CoerceViaIO)) return list_make1_oid(exprType(node));
  return call == nullptr ? NIL : part_types(call->funcresulttype);
}

bool is_in_use(const Inputs& inputs, Oid type) {
  const Oid element = get_element_type(type);
  return type < FirstNormalObjectId || list_member_oid(inputs.types, type) ||
         (OidIsValid(element) && is_in_use(inputs, element));
}

void add_cast(Inputs& inputs, const FormData_pg_cast& cast) {
  const bool makes_json =
      inputs.makes_json && cast.casttarget == JSONOID && cast.castsource >= FirstNormalObjectId;
  if (!makes_json && inputs.unparsed_bodies == NIL) return;
  if (!is_in_use(inputs, cast.castsource) || !is_in_use(inputs, cast.casttarget)) return;
  inputs.mix(cast.oid);
  if (!OidIsValid(cast.castfunc)) return;
  if (makes_json) {
    // The functions that call it are stable, whatever it is.
    add_function(inputs, cast.castfunc, nullptr,
                 {.function = "to_json", .is_declared_immutable = true});
  } else {
    follow_function(inputs, cast.castfunc);
  }
}

void add_operator(Inputs& inputs, const FormData_pg_operator& found) {
  if (!is_in_use(inputs, found.oprleft) || !is_in_use(inputs, found.oprright)) return;
  const std::string_view name = NameStr(found.oprname);
  for (const char* body : pg::Each<char>(inputs.unparsed_bodies)) {
    const bool is_named = strstr(body, name.data()) != nullptr;
    // These also stand behind keywords, such as BETWEEN, IN and LIKE.
    if (!is_named && name.find_first_not_of("<=>!~*") != std::string_view::npos) continue;
    if (add_candidate(inputs, found.oid, found.oprnamespace) && OidIsValid(found.oprcode)) {
      follow_function(inputs, found.oprcode);
    }
    return;
  }
}

}  // namespace

bool add_version(Inputs& inputs, HeapTuple function) {
  const auto& form = form_of<FormData_pg_proc>(function);
  if (searches_text(NameStr(form.proname))) add_text_search(inputs);
  if (form.oid < FirstNormalObjectId) {
    const bool takes_any_value =
        std::any_of(form.proargtypes.values, form.proargtypes.values + form.pronargs,
                    [](Oid type) { return get_typtype(type) == TYPTYPE_PSEUDO; });
    if (takes_any_value && strstr(NameStr(form.proname), "json") != nullptr)
      inputs.makes_json = true;
    return false;
  }
  if (list_member_oid(inputs.functions, form.oid)) return false;
  inputs.functions = lappend_oid(inputs.functions, form.oid);
  inputs.mix(form.oid);
  inputs.mix(HeapTupleHeaderGetRawXmin(function->t_data));
  inputs.mix(static_cast<uint64>(pg::may_execute(form.oid)));
  return true;
}

void follow_function(Inputs& inputs, Oid function) {
  check_stack_depth();
  HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
  if (row == nullptr) return;
  if (add_version(inputs, row)) follow_definition(inputs, row);
  ReleaseSysCache(row);
}

void follow_tree(Inputs& inputs, Node* tree) {
  Follower follower{inputs};
  if (tree != nullptr) follower(tree);
}

void note_lookups(Inputs& inputs, Node* node) {
  if (introduces_type(node)) add_type(inputs, exprType(node));
  if (pg::is_json_constructor(node)) inputs.makes_json = true;
  for (const Oid type : pg::Each<Oid>(parsed_types(node))) {
    add_parsed_times(inputs, type);
  }
}

void add_casts_and_operators(Inputs& inputs) {
  // Their functions can bring in more types and bodies.
  int followed = -1;
  while (std::exchange(followed, list_length(inputs.functions)) != list_length(inputs.functions)) {
    if (inputs.unparsed_bodies == NIL && (!inputs.makes_json || inputs.types == NIL)) return;
    for_each_row(CastRelationId, CastOidIndexId,
                 [&](HeapTuple row) { add_cast(inputs, form_of<FormData_pg_cast>(row)); });
    if (inputs.unparsed_bodies == NIL) continue;
    for_each_row(OperatorRelationId, OperatorOidIndexId,
                 [&](HeapTuple row) { add_operator(inputs, form_of<FormData_pg_operator>(row)); });
  }
}

}  // namespace live_views::catalog
