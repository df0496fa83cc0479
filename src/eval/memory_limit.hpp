#pragma once

namespace live_views::eval {

/// Puts the engine of this process under `live_views.memory_limit` and `live_views.disk_limit`.
void apply_memory_limits();

}  // namespace live_views::eval
