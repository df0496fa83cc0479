#include "cli/handler.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "cli/client/signals.hpp"

namespace live_views::cli {
namespace {

constexpr const char* kNoInput = "could not prepare the command's input";

[[noreturn]] void throw_errno(const char* what) {
  throw std::system_error(errno, std::generic_category(), what);
}

pid_t start_shell(const std::string& command, int input) {
  // If the parent has left it ignored, the exit status would be discarded.
  std::signal(SIGCHLD, SIG_DFL);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  std::array<const char*, 4> words = {"sh", "-c", command.c_str(), nullptr};
  pid_t shell = 0;
  const int error =
      posix_spawn(&shell, "/bin/sh", &actions, nullptr, const_cast<char**>(words.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "could not run /bin/sh");
  return shell;
}

}  // namespace

Handler::Handler(std::string command)
    : command_(std::move(command)),
      input_(fdopen(memfd_create("live-views", MFD_CLOEXEC), "w+"), std::fclose) {
  if (input_ == nullptr) throw_errno(kNoInput);
}

void Handler::add_input(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), input_.get()) != text.size()) throw_errno(kNoInput);
}

void Handler::run() {
  const int input = fileno(input_.get());
  if (std::fflush(input_.get()) != 0 || lseek(input, 0, SEEK_SET) != 0) throw_errno(kNoInput);
  const pid_t shell = start_shell(command_, input);
  int status = 0;
  while (waitpid(shell, &status, 0) < 0) {
    if (errno != EINTR) throw_errno("could not wait for the command");
  }
  if (status == 0) return;
  // Ctrl-C reaches the command too, and is no failure.
  check_for_stop();
  throw std::runtime_error(
      (WIFEXITED(status) ? "the command exited with " + std::to_string(WEXITSTATUS(status))
                         : "the command was ended by signal " + std::to_string(WTERMSIG(status))) +
      ", so its batch is not acknowledged");
}

}  // namespace live_views::cli
