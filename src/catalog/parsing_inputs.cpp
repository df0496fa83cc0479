#include "catalog/parsing_inputs.hpp"

#include <string_view>

#include "catalog/object_names.hpp"
#include "catalog/relation_inputs.hpp"
#include "pg/list.hpp"
#include "pg/nodes.hpp"

extern "C" {
#include "parser/parse_type.h"
}

namespace live_views::catalog {

void add_parsed_type(Inputs& inputs, Oid type, Enclosure enclosure) {
  check_stack_depth();
  if (holds_object_names(type) && !enclosure.is_declared_immutable) {
    return add_unseen_changes(inputs, "regclassin", enclosure);
  }
  add_type(inputs, type);
  Oid input = InvalidOid;
  Oid parameter = InvalidOid;
  getTypeInputInfo(type, &input, &parameter);
  add_function(inputs, input, nullptr, enclosure);
  for (const Oid part : pg::Each<Oid>(part_types(type))) add_parsed_type(inputs, part, enclosure);
  // The operators cannot see into a check, as they cannot see into a function.
  if (enclosure.function == nullptr) enclosure.function = "domain_in";
  for (const auto* constraint : pg::Each<DomainConstraintState>(domain_constraints(type))) {
    if (constraint->check_expr != nullptr) {
      add_tree(inputs, pg::as_node(constraint->check_expr), enclosure);
    }
  }
}

void add_validated_type(Inputs& inputs, HeapTuple function, const FuncExpr& call,
                        Enclosure enclosure) {
  const std::string_view name =
      NameStr(reinterpret_cast<Form_pg_proc>(GETSTRUCT(function))->proname);
  const bool takes_value = name == "jsonb_populate_record_valid";
  if (!takes_value && name != "pg_input_is_valid" && name != "pg_input_error_info") return;
  const List* arguments =
      expand_function_arguments(pg::copy_node(call.args), false, call.funcresulttype, function);
  if (takes_value)
    return add_parsed_type(inputs, exprType(pg::as_node(linitial(arguments))), enclosure);

  const auto* type_name = NODE_AS(Const, lsecond(arguments));
  if (type_name == nullptr && !enclosure.is_declared_immutable) {
    add_unseen_changes(inputs, pstrdup(name.data()), enclosure);
  }
  if (type_name == nullptr || type_name->constisnull) return;
  Oid type = InvalidOid;
  int32 typmod = -1;
  parseTypeString(TextDatumGetCString(type_name->constvalue), &type, &typmod, {});
  add_parsed_type(inputs, type, enclosure);
}

}  // namespace live_views::catalog
