#pragma once

#include "worker/views.hpp"

namespace live_views::worker {

/// Describes a view's operators, if a backend has asked for that.
void answer_explain_request(shared::Lane& lane, const Views& views);

}  // namespace live_views::worker
