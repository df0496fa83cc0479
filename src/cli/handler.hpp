#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace live_views::cli {

/// One run of a shell command. Its standard input is a file and not a pipe, so it gets all of its
/// input even if this program is killed.
class Handler {
 public:
  explicit Handler(std::string command);

  void add_input(std::string_view text);
  /// Waits for the command, also after a request to stop. Throws unless it exits with 0.
  void run();

 private:
  std::string command_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> input_;
};

}  // namespace live_views::cli
