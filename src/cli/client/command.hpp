#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace live_views::cli {

struct Option {
  /// Without the dashes.
  std::string name;
  /// What the help calls its value. Empty for a flag.
  std::string value;
  std::string help;
  char letter = '\0';
};

/// What was given on the command line. Accessors throw `UsageError`.
class Arguments {
 public:
  /// `words` are those after the subcommand's name.
  Arguments(std::span<const Option> options, std::span<char*> words);

  const std::vector<std::string>& operands() const { return operands_; }
  bool has(const std::string& option) const { return values_.contains(option); }
  /// The last value, if the option was repeated.
  std::optional<std::string> value(const std::string& option) const;
  std::string required(const std::string& option) const;
  std::vector<std::string> values(const std::string& option) const;
  std::int64_t integer(const std::string& option, std::int64_t fallback, std::int64_t minimum,
                       std::int64_t maximum) const;

 private:
  std::map<std::string, std::vector<std::string>> values_;
  std::vector<std::string> operands_;
};

struct Command {
  /// One word or several, such as "source kafka".
  std::string name;
  /// What the help calls them. One in brackets is optional, and one that ends in "..." repeats.
  std::vector<std::string> operands;
  std::string summary;
  /// Beside --help and the connection options, which all commands have.
  std::vector<Option> options;
  /// Returns the exit code.
  std::function<int(const Arguments&)> run;
};

}  // namespace live_views::cli
