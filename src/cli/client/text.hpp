#pragma once

#include <string>
#include <string_view>

namespace live_views::cli {

/// UTF-8 text with its control characters and invalid bytes spelled out, safe for a terminal.
std::string printable(std::string_view text);

/// Writes all of the text to standard output, unbuffered, even if a stop is requested meanwhile.
void print(std::string_view text);

/// Writes a message of one or more lines to standard error, after the program's name.
void report(std::string_view message);

}  // namespace live_views::cli
