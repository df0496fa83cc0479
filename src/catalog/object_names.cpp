#include "catalog/object_names.hpp"

#include <array>

#include "catalog/relation_inputs.hpp"
#include "pg/list.hpp"
#include "pg/nodes.hpp"
#include "pg/plans.hpp"

namespace live_views::catalog {
namespace {

/// Of the built-in functions that take values of any type, those that print them are stable.
bool prints_any_value(Oid function) {
  if (function >= FirstNormalObjectId || func_volatile(function) != PROVOLATILE_STABLE ||
      function == F_PG_TYPEOF) {
    return false;
  }
  Oid* types = nullptr;
  int count = 0;
  get_func_signature(function, &types, &count);
  return std::any_of(types, types + count,
                     [](Oid type) { return get_typtype(type) == TYPTYPE_PSEUDO; });
}

const List* printed_arguments(Node* node) {
  if (const auto* call = NODE_AS(FuncExpr, node))
    return prints_any_value(call->funcid) ? call->args : NIL;
  if (const auto* call = NODE_AS(OpExpr, node))
    return prints_any_value(get_opcode(call->opno)) ? call->args : NIL;
  if (const auto* call = NODE_AS(WindowFunc, node))
    return prints_any_value(call->winfnoid) ? call->args : NIL;
  if (const auto* call = NODE_AS(Aggref, node))
    return prints_any_value(call->aggfnoid) ? call->args : NIL;
  if (const auto* cast = NODE_AS(CoerceViaIO, node)) return list_make1(cast->arg);
  if (const auto* xml = NODE_AS(XmlExpr, node)) return list_concat_copy(xml->named_args, xml->args);
  return pg::json_constructor_arguments(node);
}

/// A literal is left out, since most name the configuration of a text search.
bool yields_object_names(Node* node) {
  return (IsA(node, Var) || IsA(node, RelabelType) || IsA(node, FuncExpr)) &&
         holds_object_names(exprType(node));
}

}  // namespace

bool holds_object_names(Oid type) {
  constexpr std::array<Oid, 12> kTypes = {REGCLASSOID,      REGCOLLATIONOID, REGCONFIGOID,
                                          REGDICTIONARYOID, REGNAMESPACEOID, REGOPEROID,
                                          REGOPERATOROID,   REGPROCOID,      REGPROCEDUREOID,
                                          REGROLEOID,       REGTYPEOID,      ACLITEMOID};
  return holds_type(type, kTypes);
}

void add_printed_names(Inputs& inputs, Node* node, Enclosure enclosure) {
  if (enclosure.is_declared_immutable) return;
  bool prints_names = false;
  for (auto* argument : pg::Each<Node>(printed_arguments(node))) {
    const auto* entry = NODE_AS(TargetEntry, argument);
    const Oid type = exprType(entry == nullptr ? argument : pg::as_node(entry->expr));
    prints_names = prints_names || holds_object_names(type);
    inputs.prints_records = inputs.prints_records || type == RECORDOID || type == RECORDARRAYOID;
  }
  // The fields of an anonymous record are not known here, so any value of the query may be one.
  inputs.has_object_names = inputs.has_object_names || yields_object_names(node);
  if (prints_names || (inputs.prints_records && inputs.has_object_names)) {
    add_unseen_changes(inputs, "regclassout", enclosure);
  }
}

void add_unseen_changes(Inputs& inputs, const char* function, Enclosure enclosure) {
  inputs.uses_clock = true;
  inputs.opaque_function = enclosure.function == nullptr ? function : enclosure.function;
}

}  // namespace live_views::catalog
