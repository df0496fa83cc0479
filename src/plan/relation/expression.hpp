#pragma once

// Expressions while compiling: the server's own nodes, never changed once built, in which a Var's
// `varno` is the number of a `Column`. Everything here throws, and never raises.

#include <boost/container/flat_map.hpp>
#include <boost/container/flat_set.hpp>
#include <optional>
#include <vector>

#include "pg/list.hpp"
#include "pg/rewrite.hpp"

namespace live_views::plan {

/// A value that has one name throughout a query.
struct Column {
  int id = 0;
  Oid type = InvalidOid;
  int32 typmod = -1;
  Oid collation = InvalidOid;

  static Column fresh(Oid type, int32 typmod = -1, Oid collation = InvalidOid);
  static Column fresh_for(const void* expression);
  static Column of(const Var* reference);
  /// A new column of the same type.
  Column twin() const { return fresh(type, typmod, collation); }
  Node* reference() const;

  friend bool operator==(Column left, Column right) { return left.id == right.id; }
  friend bool operator<(Column left, Column right) { return left.id < right.id; }
};

using Columns = std::vector<Column>;
using ColumnSet = boost::container::flat_set<Column>;
template <class T>
using ColumnMap = boost::container::flat_map<Column, T>;
using Expressions = std::vector<Node*>;

ColumnSet intersection(const ColumnSet& left, const ColumnSet& right);
ColumnSet difference(const ColumnSet& left, const ColumnSet& right);
bool overlaps(const ColumnSet& left, const ColumnSet& right);
inline void add_all(ColumnSet& target, const auto& columns) {
  target.insert(columns.begin(), columns.end());
}

ColumnSet columns_in(const void* expression);
/// The column, if the expression only names one.
std::optional<Column> as_column(const void* expression);
Node* substitute(const void* expression, const ColumnMap<Column>& replacements);
/// Whether some node takes its value from an enclosing CASE or cast. The expression may then mean
/// nothing by itself.
bool has_placeholder(const void* expression);

Expressions elements(const List* list);
List* make_list(const Expressions& expressions);
inline Node* operand(const OpExpr* expression, int index) {
  return static_cast<Node*>(list_nth(expression->args, index));
}

/// A zeroed node.
#define NEW_NODE(type) (::live_views::pg::call([] { return makeNode(type); }))

template <class T>
T* copy_of(const T* node) {
  return pg::call([&] { return pg::copy_node(node); });
}

/// A copy that shares the node's children.
template <class T>
T* flat_copy_of(const T* node) {
  return pg::call([&] { return static_cast<T*>(memcpy(palloc(sizeof(T)), node, sizeof(T))); });
}

Node* boolean_constant(bool value);
Node* make_constant(Oid type, Datum value);
inline Node* int4_constant(int32 value) { return make_constant(INT4OID, Int32GetDatum(value)); }
inline Node* integer_constant(int64 value) { return make_constant(INT8OID, Int64GetDatum(value)); }
/// The value of a constant of an integer type.
std::optional<std::int64_t> as_integer(const void* expression);
Node* null_like(const void* expression);
Node* is_null(Node* expression);
Node* is_true(Node* expression);
Node* negation(Node* expression);
Node* disjunction(const Expressions& terms);
Node* case_when(Node* condition, Node* then, Node* otherwise);
Node* call_function(Oid function, const Expressions& arguments, Oid collation = InvalidOid);
Oid type_of(const void* expression);

/// The tree as text, without its positions in the query's source.
std::string serialize(const void* tree);

}  // namespace live_views::plan
