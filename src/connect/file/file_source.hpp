#pragma once

#include "cli/client/command.hpp"
#include "connect/file/store.hpp"

namespace live_views::connect {

/// Those of every source that reads from a `Store`.
std::vector<cli::Option> file_options();

int run_file_source(const cli::Arguments& arguments, const std::string& kind, Store& store);

}  // namespace live_views::connect
