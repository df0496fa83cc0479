#pragma once

#include "connect/format/field.hpp"

namespace live_views::connect {

/// Whether this is Debezium's placeholder for a large value that an update did not touch, in the
/// form for any type of column.
bool is_unavailable(const Field& field);

}  // namespace live_views::connect
