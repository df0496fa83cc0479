#pragma once

// A shape digests all that decides how a view's stored rows are shown: the names and types of its
// columns, enum labels and output settings. A copy that was made under one shape cannot be kept up
// with changes that are shown under another. These take no lock, and may raise.

#include "pg/postgres.hpp"

namespace live_views::subscribe {

/// 48 bits.
using Shape = uint64;

Shape shape_of(Oid view);
/// Enum labels that have been added since do not count, as no earlier row can hold them.
bool still_has_shape(Oid view, Shape shape);

}  // namespace live_views::subscribe
