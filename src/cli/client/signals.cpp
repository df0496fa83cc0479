#include "cli/client/signals.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <vector>

#include "cli/client/errors.hpp"

namespace live_views::cli {
namespace {

std::atomic<bool> stopping = false;
thread_local int deferrals = 0;
/// Readable once a stop is requested, so that no thread sleeps through the signal.
std::array<int, 2> stop_pipe{-1, -1};

void request_stop(int /*signal*/) {
  const int saved = errno;
  stopping = true;
  [[maybe_unused]] const auto written = write(stop_pipe[1], "", 1);
  errno = saved;
}

}  // namespace

void install_signal_handlers() {
  if (pipe2(stop_pipe.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
    throw std::system_error(errno, std::generic_category(), "could not create a pipe");
  }
  struct sigaction action {};
  action.sa_handler = request_stop;
  action.sa_flags = SA_RESETHAND;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited {};
    sigaction(signal, nullptr, &inherited);
    // As under nohup.
    if (signal != SIGHUP || inherited.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
}

bool stop_requested() { return stopping; }

void check_for_stop() {
  if (stopping && deferrals == 0) throw Stopped();
}

StopDeferral::StopDeferral() { ++deferrals; }
StopDeferral::~StopDeferral() { --deferrals; }

bool wait_for(std::span<pollfd> files, Milliseconds timeout) {
  std::vector<pollfd> all(files.begin(), files.end());
  all.push_back({deferrals == 0 ? stop_pipe[0] : -1, POLLIN, 0});
  const int ready = poll(all.data(), all.size(), int(std::max(timeout, Milliseconds(0)).count()));
  if (ready < 0 && errno != EINTR) throw std::system_error(errno, std::generic_category(), "poll");
  check_for_stop();
  std::copy_n(all.begin(), files.size(), files.begin());
  return ready > 0;
}

void pause_for(Milliseconds time) {
  using Clock = std::chrono::steady_clock;
  const auto end = Clock::now() + time;
  while (Clock::now() < end) wait_for({}, std::chrono::ceil<Milliseconds>(end - Clock::now()));
}

}  // namespace live_views::cli
