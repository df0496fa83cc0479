#pragma once

#include "catalog/inputs.hpp"

namespace live_views::catalog {

/// What hooks and logs are given as the text of a view's query.
inline constexpr const char* kQueryText = "<query of a live view>";

/// Runs `query`, which is or wraps that of `inputs`, by PostgreSQL's executor under the active
/// snapshot. The caller has become the view's owner. May raise.
void run_query(const Inputs& inputs, Query* query, DestReceiver* receiver, int cursor_options);

}  // namespace live_views::catalog
