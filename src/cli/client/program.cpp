#include "cli/client/program.hpp"

#include <algorithm>
#include <iomanip>
#include <iostream>

#include "cli/client/connection.hpp"
#include "cli/client/signals.hpp"
#include "cli/client/text.hpp"

namespace live_views::cli {
namespace {

constexpr const char* kVersion = "0.1.0";

std::string synopsis(const Command& command) {
  std::string text = command.name;
  for (const std::string& operand : command.operands) text += " " + operand;
  return text;
}

void print_entry(const std::string& term, const std::string& meaning) {
  std::cout << "  " << std::left << std::setw(27) << term << " " << meaning << "\n";
}

void print_options(const char* title, const std::vector<Option>& options) {
  if (options.empty()) return;
  std::cout << "\n" << title << ":\n";
  for (const Option& option : options) {
    const std::string letter =
        option.letter == '\0' ? "    " : std::string{'-', option.letter, ',', ' '};
    print_entry(letter + "--" + option.name + (option.value.empty() ? "" : "=" + option.value),
                option.help);
  }
}

void print_connection_help() {
  print_options("Connection options, which default to the PG* variables", connection_options());
  std::cout << "\nExit codes: 0 done or stopped, 1 failed, 2 bad usage, 3 could not connect,\n"
               "4 the cursor is lost.\n";
}

void print_help(const std::vector<Command>& commands) {
  std::cout << "live-views follows and inspects the live views of a PostgreSQL database.\n\n"
               "Usage: live-views COMMAND [OPTION]...\n"
               "       live-views [COMMAND] --help\n"
               "       live-views --version\n\nCommands:\n";
  for (const Command& command : commands) print_entry(synopsis(command), command.summary);
  print_connection_help();
}

void print_help(const Command& command) {
  std::cout << "Usage: live-views " << synopsis(command) << " [OPTION]...\n\n"
            << "  " << command.summary << "\n";
  print_options("Options", command.options);
  print_connection_help();
}

void check_operands(const Command& command, const std::vector<std::string>& given) {
  const auto& wanted = command.operands;
  if (given.size() < wanted.size() && !wanted[given.size()].starts_with('[')) {
    throw UsageError(command.name + " needs " + wanted[given.size()]);
  }
  const bool repeats = !wanted.empty() && wanted.back().find("...") != std::string::npos;
  if (given.size() > wanted.size() && !repeats) {
    throw UsageError("unexpected argument \"" + given[wanted.size()] + "\"");
  }
}

int run(const Command& command, std::span<char*> words) {
  std::vector<Option> options = command.options;
  options.insert(options.end(), connection_options().begin(), connection_options().end());
  options.push_back({"help", "", ""});
  const Arguments arguments(options, words);
  if (arguments.has("help")) {
    print_help(command);
    return kSuccess;
  }
  check_operands(command, arguments.operands());
  install_signal_handlers();
  return command.run(arguments);
}

int dispatch(const std::vector<Command>& commands, std::span<char*> words) {
  std::string name;
  for (std::size_t count = 0; count < words.size(); ++count) {
    const std::string word = words[count];
    if (word == "--help" || word == "-?") {
      print_help(commands);
      return kSuccess;
    }
    if (word == "--version" || word == "-V") {
      std::cout << "live-views " << kVersion << "\n";
      return kSuccess;
    }
    if (word.starts_with('-')) break;
    name += (name.empty() ? "" : " ") + word;
    const auto found = std::ranges::find(commands, name, &Command::name);
    if (found != commands.end()) return run(*found, words.subspan(count + 1));
  }
  throw UsageError(name.empty() ? "a command must come first" : "unknown command \"" + name + "\"");
}

}  // namespace

int run_program(const std::vector<Command>& commands, std::span<char*> words) {
  try {
    return dispatch(commands, words);
  } catch (const Stopped&) {
    return kSuccess;
  } catch (const UsageError& error) {
    report(std::string(error.what()) + "\nTry \"live-views --help\".");
    return kBadUsage;
  } catch (const ConnectionError& error) {
    report(error.what());
    return kNoConnection;
  } catch (const DatabaseError& error) {
    report(error.what());
    return error.is_cursor_lost() ? kCursorLost : kFailure;
  } catch (const std::exception& error) {
    report(error.what());
    return kFailure;
  }
}

}  // namespace live_views::cli
