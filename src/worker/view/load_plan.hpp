#pragma once

// Which tables a view's operators can do without reading when they start.

#include "scan/sources.hpp"

namespace live_views::worker {

using OperatorList = std::vector<engine::OperatorPtr>;

/// All that is wanted of its rows are the first in some order, which operators get for themselves.
bool is_read_from_index(const OperatorList& operators, const scan::TableSource& source);

/// Its rows only go to an inner join, which finds each by a unique index.
bool is_only_looked_up(const OperatorList& operators, const scan::TableSource& source);

/// The operators give the same rows however their input came, and keep nothing that depends on this
/// table's rows. Those then only need to be loaded for the sake of the result.
bool leaves_no_state(const OperatorList& operators, const scan::TableSource& source);

}  // namespace live_views::worker
