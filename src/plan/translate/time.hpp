#pragma once

// Expressions that read the clock. These throw, and never raise.

#include "plan/relation/expression.hpp"

namespace live_views::plan {

/// Whether this node is now(), current_date or one of their kind.
bool reads_clock(const Node* node);
/// The expression, with every reading of the clock derived from `now`, a timestamptz.
Node* at_time(const Node* expression, Node* now);

/// For an expression of the clock alone that rises with it, a value that it will not be below at
/// any time after `now`. Null if none is known.
Node* lowest_future_value(const Node* expression, Node* now);

/// Rewrites a comparison of `now() - x` or `x - now()`, or of its seconds, so that the clock is on
/// one side and all else on the other. Null for anything else.
Node* separate_clock(const Node* test);

}  // namespace live_views::plan
