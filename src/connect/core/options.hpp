#pragma once

#include "cli/client/command.hpp"

namespace live_views::connect {

/// The option's value, which must be one of those `allowed`, as in "json, csv".
std::optional<std::string> choice(const cli::Arguments& arguments, const std::string& option,
                                  std::string_view allowed);

/// A small file that an option names.
std::string read_small_file(const std::string& path);

/// An environment variable, unless it is empty.
std::optional<std::string> environment(const char* name);

std::vector<cli::Option> operator+(std::vector<cli::Option> first,
                                   const std::vector<cli::Option>& second);

}  // namespace live_views::connect
