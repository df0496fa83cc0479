#include <algorithm>

#include "cli/client/program.hpp"
#include "cli/commands.hpp"

#ifdef LIVE_VIEWS_CONNECTORS
#include "connect/commands.hpp"
#endif

namespace live_views::cli {
namespace {

std::vector<Command> all_commands() {
  std::vector<Command> commands = {watch_command(), tail_command(), top_command(),
                                   doctor_command()};
#ifdef LIVE_VIEWS_CONNECTORS
  std::ranges::move(connect::commands(), std::back_inserter(commands));
#endif
  return commands;
}

}  // namespace
}  // namespace live_views::cli

int main(int count, char** words) {
  using namespace live_views::cli;
  return run_program(all_commands(), std::span(words, count).subspan(1));
}
