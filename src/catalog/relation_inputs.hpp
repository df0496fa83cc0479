#pragma once

#include "catalog/inputs.hpp"

namespace live_views::catalog {

/// Adds a relation that the query names, with its children if it reads them. May raise.
void add_relation(Inputs& inputs, const RangeTblEntry& entry);

/// Adds what decides how values of a type are built and printed. May raise.
void add_type(Inputs& inputs, Oid type);

}  // namespace live_views::catalog
