#pragma once

#include "eval/comparison.hpp"
#include "plan/relation/expression.hpp"

namespace live_views::plan {

/// Values between which all of a range or a single element lies. Both are NULL if it is.
struct Extent {
  Node* low;
  Node* high;
};

/// Where a condition can hold only if the extents of its operands overlap.
struct Overlap {
  Extent left;
  Extent right;
  /// `at_most`, between elements.
  eval::Comparison comparison;
};

/// For `&&`, `@>` and `<@` of the built-in range types. The operands may be given either way round.
std::optional<Overlap> implied_overlap(const OpExpr* test, Node* left, Node* right);

}  // namespace live_views::plan
