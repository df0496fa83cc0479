#pragma once

#include "catalog/inputs.hpp"

namespace live_views::catalog {

/// Adds a relation that the query names, with its children if it reads them. May raise.
void add_relation(Inputs& inputs, const RangeTblEntry& entry);

/// Adds what decides how values of a type are built and printed. May raise.
void add_type(Inputs& inputs, Oid type);

/// The types of a type's fields or elements, or the one that it is based on. May raise.
List* part_types(Oid type);

/// A DomainConstraintState for each, if it is a domain. May raise.
List* domain_constraints(Oid type);

}  // namespace live_views::catalog
