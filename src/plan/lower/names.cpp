#include "plan/lower/names.hpp"

#include "plan/lower/stream.hpp"

namespace live_views::plan {
namespace {

std::string function_name(Oid function) {
  return pg::call([&] { return get_func_name(function); });
}

std::string operator_name(Oid operator_id) {
  return std::string(" ") + pg::call([&] { return get_opname(operator_id); }) + ' ';
}

std::string constant_text(const Const* constant) {
  if (constant->constisnull) return "NULL";
  const bool is_number = as_integer(constant) || constant->consttype == NUMERICOID;
  return pg::call([&] {
    Oid output = InvalidOid;
    bool is_variable = false;
    getTypeOutputInfo(constant->consttype, &output, &is_variable);
    char* text = OidOutputFunctionCall(output, constant->constvalue);
    return is_number ? text : quote_literal_cstr(text);
  });
}

}  // namespace

void Names::set(Column column, const std::string& name) {
  constexpr int kLongest = 60;
  const int length = pg_mbcliplen(name.c_str(), static_cast<int>(name.size()), kLongest);
  names_.try_emplace(column.id,
                     std::cmp_equal(length, name.size()) ? name : name.substr(0, length) + "...");
}

void Names::learn(const Relation& node) {
  if (const auto* table = node.as<op::Table>()) {
    for (const auto& entry : table->columns) {
      set(entry.second, pg::call([&] { return get_attname(table->relation, entry.first, false); }));
    }
  } else if (const auto* clock = node.as<op::Clock>()) {
    set(clock->now, "now()");
  } else if (const auto* extend = node.as<op::Extend>()) {
    for (const auto& [column, value] : extend->assignments) set(column, of(value));
  } else if (const auto* all = node.as<op::Union>()) {
    for (std::size_t index = 0; index < all->outputs.size(); ++index) {
      if (const auto& first = all->branches[0][index]) set(all->outputs[index], of(*first));
    }
  } else if (const auto* aggregate = node.as<op::Aggregate>()) {
    for (const op::Call& call : aggregate->calls) set(call.result, of(call.function));
  } else if (const auto* window = node.as<op::Window>()) {
    for (const op::Window::Clause& clause : window->clauses) {
      for (const op::Call& call : clause.calls) set(call.result, of(call.function));
    }
  } else if (const auto* join = node.as<op::Join>()) {
    set(join->mark, "matched");
  } else if (const auto* threshold = node.as<op::Threshold>()) {
    if (threshold->mark) set(*threshold->mark, "passed");
  }
}

std::string Names::of(Column column) const {
  const auto found = names_.find(column.id);
  return found == names_.end() ? "column" : found->second;
}

std::string Names::of_list(const List* expressions, const std::string& separator) const {
  std::vector<std::string> parts;
  for (const Node* expression : pg::Each<Node>(expressions)) parts.push_back(of(expression));
  return join_text(parts, separator.c_str());
}

std::string Names::of(const Node* expression) const {
  const auto call = [&](Oid function, const List* arguments) {
    return function_name(function) + '(' + of_list(arguments, ", ") + ')';
  };
  if (const std::optional<Column> column = as_column(expression)) return of(*column);
  if (const auto* constant = NODE_AS(Const, expression)) return constant_text(constant);
  if (const auto* entry = NODE_AS(TargetEntry, expression)) return of(pg::as_node(entry->expr));
  if (const auto* range = NODE_AS(RangeTblFunction, expression)) return of(range->funcexpr);
  if (const auto* list = NODE_AS(List, expression)) return of_list(list, ", ");
  if (const auto* node = NODE_AS(FuncExpr, expression)) return call(node->funcid, node->args);
  if (const auto* node = NODE_AS(Aggref, expression)) return call(node->aggfnoid, node->args);
  if (const auto* node = NODE_AS(WindowFunc, expression)) return call(node->winfnoid, node->args);
  if (const auto* node = NODE_AS(OpExpr, expression); node != nullptr && node->args->length == 2) {
    return '(' + of_list(node->args, operator_name(node->opno)) + ')';
  }
  if (const auto* node = NODE_AS(ScalarArrayOpExpr, expression)) {
    return '(' + of_list(node->args, operator_name(node->opno) + (node->useOr ? "ANY " : "ALL ")) +
           ')';
  }
  if (const auto* node = NODE_AS(BoolExpr, expression)) {
    return (node->boolop == NOT_EXPR ? "NOT (" : "(") +
           of_list(node->args, node->boolop == OR_EXPR ? " OR " : " AND ") + ')';
  }
  if (const auto* node = NODE_AS(NullTest, expression)) {
    return of(pg::as_node(node->arg)) +
           (node->nulltesttype == IS_NULL ? " IS NULL" : " IS NOT NULL");
  }
  std::vector<std::string> read;
  for (const Column column : columns_in(expression)) read.push_back(of(column));
  return "expression(" + join_text(read) + ')';
}

}  // namespace live_views::plan
