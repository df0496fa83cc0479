#pragma once

#include "cli/client/command.hpp"

namespace live_views::cli {

/// Runs the command that the words after the program's name choose, and reports its failure.
/// Returns the exit code.
int run_program(const std::vector<Command>& commands, std::span<char*> words);

}  // namespace live_views::cli
