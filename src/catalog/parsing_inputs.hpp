#pragma once

// Some expressions parse text as a value of a type, and turn a failure into a result. That result
// depends on all that the type accepts, though no value of it need appear in the query.

#include "catalog/function_inputs.hpp"

namespace live_views::catalog {

/// Adds the type, its input function and its checks, and the same for its parts. May raise.
void add_parsed_type(Inputs& inputs, Oid type, Enclosure enclosure);

/// The same for the type that a call names, if it is one such as pg_input_is_valid(). May raise.
void add_validated_type(Inputs& inputs, HeapTuple function, const FuncExpr& call,
                        Enclosure enclosure);

}  // namespace live_views::catalog
