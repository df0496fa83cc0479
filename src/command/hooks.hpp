#pragma once

namespace live_views::command {

/// Called once, when the library is loaded.
void install_hooks();

}  // namespace live_views::command
