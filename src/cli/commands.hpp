#pragma once

#include "cli/client/command.hpp"

namespace live_views::cli {

Command watch_command();
Command tail_command();
Command top_command();
Command doctor_command();

/// SQL for how long one call of subscribe should wait: within the role's statement_timeout.
inline const std::string kPollingWait =
    "least(interval '10s', nullif(current_setting('statement_timeout')::interval, '0') / 2)";

}  // namespace live_views::cli
