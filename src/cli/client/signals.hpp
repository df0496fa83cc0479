#pragma once

#include <poll.h>

#include <chrono>
#include <span>

namespace live_views::cli {

using Milliseconds = std::chrono::milliseconds;

/// Makes SIGINT, SIGTERM and SIGHUP ask for a stop. A second one ends the program at once.
void install_signal_handlers();

bool stop_requested();
/// Throws `Stopped` if so.
void check_for_stop();

/// While one exists, this thread's waits go on after a request to stop.
class StopDeferral {
 public:
  StopDeferral();
  StopDeferral(const StopDeferral&) = delete;
  StopDeferral& operator=(const StopDeferral&) = delete;
  ~StopDeferral();
};

/// poll(2), but throws `Stopped`. Returns whether a file is ready; another signal ends it early.
bool wait_for(std::span<pollfd> files, Milliseconds timeout);
/// Throws `Stopped`.
void pause_for(Milliseconds time);

}  // namespace live_views::cli
