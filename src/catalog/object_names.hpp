#pragma once

// Values of types such as regclass are printed and parsed as the names of objects, and any object
// may be renamed, created or dropped. A query that does so is treated like one that reads the
// clock.

#include "catalog/function_inputs.hpp"

namespace live_views::catalog {

/// Whether it is such a type, or has one among its parts. May raise.
bool holds_object_names(Oid type);

/// Looks at one node of a query for values of those types, and for what prints them. May raise.
void add_printed_names(Inputs& inputs, Node* node, Enclosure enclosure);

/// The result may change at any moment, so the query is run anew every so often, and for each read.
void add_unseen_changes(Inputs& inputs, const char* function, Enclosure enclosure);

}  // namespace live_views::catalog
