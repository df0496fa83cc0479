#pragma once

namespace live_views::worker {

/// Called once, when the library is loaded.
void register_launcher();

}  // namespace live_views::worker
