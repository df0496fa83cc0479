#pragma once

// The server records nothing of what is looked up while a query runs: the names in a procedural
// body, a cast to json, a type's comparison. So the fingerprint takes in every object that such a
// lookup could find, and thereby also notices one that appears. Following a few too many only costs
// a needless reload, and nothing here refuses a query for what it may never use.

#include "catalog/function_inputs.hpp"

namespace live_views::catalog {

/// Adds the function without its body. Returns false if it is built in or was already there.
bool add_version(Inputs& inputs, HeapTuple function);

/// Adds a function, and all that its body may name. May raise.
void follow_function(Inputs& inputs, Oid function);

/// The same for the functions and types of an expression or query. May raise.
void follow_tree(Inputs& inputs, Node* tree);

/// Notes what one node of a query will look up. May raise.
void note_lookups(Inputs& inputs, Node* node);

/// Adds the casts and operators that those lookups can find for the types seen so far. May raise.
void add_casts_and_operators(Inputs& inputs);

}  // namespace live_views::catalog
