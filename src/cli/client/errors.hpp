#pragma once

// How a subcommand ends. Any other std::exception is printed, and gives `kFailure`.

#include <stdexcept>
#include <string>
#include <utility>

namespace live_views::cli {

enum ExitCode : int {
  kSuccess = 0,
  kFailure = 1,
  kBadUsage = 2,
  kNoConnection = 3,
  kCursorLost = 4,
};

class UsageError : public std::runtime_error {
  using runtime_error::runtime_error;
};

/// The server could not be reached, or went away. Trying again may help.
class ConnectionError : public std::runtime_error {
  using runtime_error::runtime_error;
};

/// A statement failed. The message includes the server's detail and hint.
class DatabaseError : public std::runtime_error {
 public:
  DatabaseError(const std::string& message, std::string sqlstate)
      : runtime_error(message), sqlstate_(std::move(sqlstate)) {}

  const std::string& sqlstate() const { return sqlstate_; }
  /// The stream cannot go on from this cursor, and must start again from the view's rows.
  bool is_cursor_lost() const { return sqlstate_.starts_with("LV"); }

 private:
  std::string sqlstate_;
};

/// SIGINT, SIGTERM or SIGHUP arrived. Not a std::exception, so that no handler of failures takes
/// it for one.
struct Stopped {};

}  // namespace live_views::cli
