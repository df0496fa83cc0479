#include <csignal>

#include "cli/client/text.hpp"
#include "connect/arrow/tasks.hpp"

int main() {
  using namespace live_views;
  // The terminal signals both programs, and the sender decides where the data ends.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGPIPE, SIG_DFL);
  try {
    connect::FrameReader frames(STDIN_FILENO);
    std::string task(frames.next());
    if (task == "read") connect::read_files(frames);
    connect::write_rows(frames, task);
    return 0;
  } catch (const connect::FramesEnded&) {
    return 1;  // The sender reports why itself.
  } catch (const std::exception& error) {
    cli::report(error.what());
    return 1;
  }
}
