#pragma once

// Operators may evaluate an expression for rows that the executor would have skipped, which is
// often cheaper, but only where that is unlikely to raise an error that the query does not.

#include "plan/relation/relation.hpp"

namespace live_views::plan {

/// Overflow does not count: nearly all arithmetic would have to be held back for it.
bool may_fail(const void* expression);
/// Without regard to its inputs.
bool may_fail_itself(const Relation& node);
bool may_fail(const RelationPtr& relation);

/// Unlike those, a proof: it only compares registers and constants.
bool cannot_fail(const void* expression);

}  // namespace live_views::plan
