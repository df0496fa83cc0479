#pragma once

#include "catalog/inputs.hpp"

namespace live_views::catalog {

/// The functions in whose bodies an expression stands.
struct Enclosure {
  /// The outermost function around it, if any.
  const char* function = nullptr;
  /// Inside an IMMUTABLE function, whose author answers for what it calls.
  bool is_declared_immutable = false;
};

/// Adds a function that `call` uses, and all that its body is known to depend on. Raises if its
/// result can change unseen.
void add_function(Inputs& inputs, Oid function, Node* call, Enclosure enclosure);

void add_value_function(Inputs& inputs, const SQLValueFunction& function, Enclosure enclosure);

/// Adds all inputs of a rewritten query, or of an expression. May raise.
void add_tree(Inputs& inputs, Node* tree, Enclosure enclosure);

/// Notes the dates and times in a type that the query makes out of text. May raise.
void add_parsed_times(Inputs& inputs, Oid type);

/// A text column of a row of pg_proc, or null. May raise.
char* text_field(HeapTuple function, AttrNumber field);

/// The OIDs of the functions that compute it. May raise.
List* aggregate_parts(Oid aggregate);

/// The statements of an SQL function, analyzed for a call but not rewritten. May raise.
List* parse_sql_body(HeapTuple function, Node* call);

/// Locks the query's relations, expands plain views and applies row security. May raise.
Query* rewrite_query(Query* query);

}  // namespace live_views::catalog
