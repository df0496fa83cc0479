#include "plan/relation/expression.hpp"

#include <limits>
#include <string_view>

namespace live_views::plan {
namespace {

Expr* as_expr(Node* node) { return reinterpret_cast<Expr*>(node); }

}  // namespace

Column Column::fresh(Oid type, int32 typmod, Oid collation) {
  static int last_id = 0;
  last_id = last_id % std::numeric_limits<int>::max() + 1;
  return {last_id, type, typmod, collation};
}

Column Column::fresh_for(const void* expression) {
  const Node* node = pg::as_node(expression);
  return pg::call([&] { return fresh(exprType(node), exprTypmod(node), exprCollation(node)); });
}

Column Column::of(const Var* reference) {
  return {reference->varno, reference->vartype, reference->vartypmod, reference->varcollid};
}

Node* Column::reference() const {
  return pg::call([&] { return pg::as_node(makeVar(id, 1, type, typmod, collation, 0)); });
}

ColumnSet intersection(const ColumnSet& left, const ColumnSet& right) {
  ColumnSet common;
  for (const Column column : left) {
    if (right.contains(column)) common.insert(common.end(), column);
  }
  return common;
}

ColumnSet difference(const ColumnSet& left, const ColumnSet& right) {
  ColumnSet rest;
  for (const Column column : left) {
    if (!right.contains(column)) rest.insert(rest.end(), column);
  }
  return rest;
}

bool overlaps(const ColumnSet& left, const ColumnSet& right) {
  return std::ranges::any_of(left, [&](Column column) { return right.contains(column); });
}

ColumnSet columns_in(const void* expression) {
  ColumnSet columns;
  pg::visit(expression, [&](Node* node) {
    if (const auto* reference = NODE_AS(Var, node)) columns.insert(Column::of(reference));
    return true;
  });
  return columns;
}

std::optional<Column> as_column(const void* expression) {
  while (const auto* relabel = NODE_AS(RelabelType, expression)) expression = relabel->arg;
  const auto* reference = NODE_AS(Var, expression);
  return reference == nullptr ? std::nullopt : std::optional(Column::of(reference));
}

Node* substitute(const void* expression, const ColumnMap<Column>& replacements) {
  return pg::rewrite(expression, [&](Node* node) -> Node* {
    const auto* reference = NODE_AS(Var, node);
    if (reference == nullptr) return nullptr;
    Column column = Column::of(reference);
    const auto found = replacements.find(column);
    if (found == replacements.end()) return node;
    column.id = found->second.id;
    return column.reference();
  });
}

bool has_placeholder(const void* expression) {
  return pg::contains(expression, [](Node* node) { return IsA(node, CaseTestExpr); });
}

Expressions elements(const List* list) {
  Expressions expressions;
  for (Node* element : pg::Each<Node>(list)) expressions.push_back(element);
  return expressions;
}

List* make_list(const Expressions& expressions) {
  return pg::call([&] {
    List* list = NIL;
    for (Node* expression : expressions) list = lappend(list, expression);
    return list;
  });
}

Node* boolean_constant(bool value) {
  return pg::call([&] { return makeBoolConst(value, false); });
}

Node* make_constant(Oid type, Datum value) {
  return pg::call([&] {
    return pg::as_node(
        makeConst(type, -1, InvalidOid, get_typlen(type), value, false, get_typbyval(type)));
  });
}

std::optional<std::int64_t> as_integer(const void* expression) {
  const auto* constant = NODE_AS(Const, expression);
  if (constant == nullptr || constant->constisnull) return std::nullopt;
  switch (constant->consttype) {
    case INT2OID: return DatumGetInt16(constant->constvalue);
    case INT4OID: return DatumGetInt32(constant->constvalue);
    case INT8OID: return DatumGetInt64(constant->constvalue);
    default: return std::nullopt;
  }
}

Node* null_like(const void* expression) {
  const Column shape = Column::fresh_for(expression);
  return pg::call(
      [&] { return pg::as_node(makeNullConst(shape.type, shape.typmod, shape.collation)); });
}

Node* is_null(Node* expression) {
  auto* test = NEW_NODE(NullTest);
  test->arg = as_expr(expression);
  test->nulltesttype = IS_NULL;
  return pg::as_node(test);
}

Node* is_true(Node* expression) {
  auto* test = NEW_NODE(BooleanTest);
  test->arg = as_expr(expression);
  test->booltesttype = IS_TRUE;
  return pg::as_node(test);
}

Node* negation(Node* expression) {
  return pg::call([&] { return negate_clause(expression); });
}

Node* disjunction(const Expressions& terms) {
  if (terms.size() == 1) return terms.front();
  List* list = make_list(terms);
  return pg::call([&] { return pg::as_node(make_orclause(list)); });
}

Node* case_when(Node* condition, Node* then, Node* otherwise) {
  auto* branch = NEW_NODE(CaseWhen);
  branch->expr = as_expr(condition);
  branch->result = as_expr(then);
  const Column shape = Column::fresh_for(otherwise);
  auto* choice = NEW_NODE(CaseExpr);
  choice->casetype = shape.type;
  choice->casecollid = shape.collation;
  choice->args = make_list({pg::as_node(branch)});
  choice->defresult = as_expr(otherwise);
  return pg::as_node(choice);
}

Node* call_function(Oid function, const Expressions& arguments, Oid collation) {
  List* list = make_list(arguments);
  return pg::call([&] {
    return pg::as_node(makeFuncExpr(function, get_func_rettype(function), list, InvalidOid,
                                    collation, COERCE_EXPLICIT_CALL));
  });
}

Oid type_of(const void* expression) {
  return pg::call([&] { return exprType(pg::as_node(expression)); });
}

std::string serialize(const void* tree) {
  // Spaces in names are escaped, and constants are written as numbers, so only fields can match.
  constexpr std::string_view kField = " :location ";
  std::string_view rest = pg::call([&] { return nodeToString(tree); });
  std::string text;
  for (auto at = rest.find(kField); at != std::string_view::npos; at = rest.find(kField)) {
    text += rest.substr(0, at);
    rest.remove_prefix(rest.find_first_not_of("-0123456789", at + kField.size()));
  }
  return text += rest;
}

}  // namespace live_views::plan
