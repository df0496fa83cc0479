#pragma once

#include <span>

#include "catalog/inputs.hpp"

namespace live_views::catalog {

/// Adds a relation that the query names, with its children if it reads them. May raise.
void add_relation(Inputs& inputs, const RangeTblEntry& entry);

/// Adds what decides how values of a type are built and printed. May raise.
void add_type(Inputs& inputs, Oid type);

/// The types of a type's fields or elements, or the one that it is based on. May raise.
List* part_types(Oid type);

/// Whether it is one of those types, or has one among its parts. May raise.
bool holds_type(Oid type, std::span<const Oid> wanted);

/// A DomainConstraintState for each, if it is a domain. May raise.
List* domain_constraints(Oid type);

}  // namespace live_views::catalog
