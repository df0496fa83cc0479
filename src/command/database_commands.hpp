#pragma once

#include "command/utility.hpp"

namespace live_views::command {

/// Runs a command that needs a database to itself, or that makes one, with the workers out of the
/// way. Returns false for any other command. May raise.
bool run_database_command(const Utility& utility);

}  // namespace live_views::command
