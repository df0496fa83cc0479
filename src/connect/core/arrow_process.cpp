#include "connect/core/arrow_process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <system_error>

#include "connect/arrow/protocol.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

std::string path_beside_this_program(const char* name) {
  std::string path(4096, '\0');
  path.resize(std::max<ssize_t>(readlink("/proc/self/exe", path.data(), path.size()), 0));
  return path.substr(0, path.rfind('/') + 1) + name;
}

}  // namespace

void write_fully(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) {
      throw std::system_error(errno, std::generic_category(), "could not write the output");
    }
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

Pipe::Pipe() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "could not create a pipe");
  reading = ends[0];
  writing = ends[1];
  fcntl(writing, F_SETPIPE_SZ, 1 << 20);
}

Pipe::~Pipe() {
  close(reading);
  close(writing);
}

void Pipe::close(int& end) {
  if (end >= 0) ::close(std::exchange(end, -1));
}

ArrowProcess::ArrowProcess(int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input_.reading, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  std::string program = path_beside_this_program(kArrowProgram);
  if (access(program.c_str(), X_OK) != 0) program = kArrowProgram;
  char* words[] = {program.data(), nullptr};
  int error = posix_spawnp(&pid_, program.c_str(), &actions, nullptr, words, environ);
  posix_spawn_file_actions_destroy(&actions);
  Pipe::close(input_.reading);
  if (error != 0) {
    throw std::runtime_error(concat("could not run ", program, ": ",
                                    std::generic_category().message(error),
                                    "\nHINT: `make install-arrow` builds and installs it."));
  }
  std::signal(SIGPIPE, SIG_IGN);
}

bool ArrowProcess::send(std::string_view frames) const {
  try {
    write_fully(input_.writing, frames);
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

bool ArrowProcess::end() {
  if (input_.writing < 0) return false;
  Pipe::close(input_.writing);
  int status = -1;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0;
}

}  // namespace live_views::connect
