#include "cli/client/command.hpp"

#include <getopt.h>

#include <algorithm>
#include <charconv>

#include "cli/client/errors.hpp"

namespace live_views::cli {
namespace {

/// getopt's code for an option that has no letter is this plus its index.
constexpr int kFirstLongCode = 256;
constexpr int kOperandCode = 1;

}  // namespace

Arguments::Arguments(std::span<const Option> options, std::span<char*> words) {
  // Operands come back in place, and errors are left to us.
  std::string letters = "-:";
  std::vector<option> table;
  for (const Option& known : options) {
    const bool is_flag = known.value.empty();
    const int code = known.letter != '\0' ? known.letter : kFirstLongCode + int(table.size());
    table.push_back({known.name.c_str(), is_flag ? no_argument : required_argument, nullptr, code});
    if (known.letter != '\0') letters.append(1, known.letter).append(is_flag ? "" : ":");
  }
  table.push_back({});

  std::string program;
  std::vector<char*> line{program.data()};
  line.insert(line.end(), words.begin(), words.end());
  optind = 0;
  while (true) {
    const std::size_t at = std::max(optind, 1);
    const int code =
        getopt_long(int(line.size()), line.data(), letters.c_str(), &table[0], nullptr);
    if (code == -1) break;
    // What follows the name may be a secret.
    const std::string word = line[at];
    const std::string name = word.substr(0, word.find('='));
    if (code == ':') throw UsageError("option " + name + " needs a value");
    if (code == '?') throw UsageError("invalid option " + name);
    if (code == kOperandCode) {
      operands_.emplace_back(optarg);
    } else {
      const auto found = std::ranges::find(table, code, &option::val);
      values_[found->name].emplace_back(found->has_arg == no_argument ? "" : optarg);
    }
  }
  operands_.insert(operands_.end(), line.begin() + optind, line.end());
}

std::optional<std::string> Arguments::value(const std::string& option) const {
  if (!has(option)) return std::nullopt;
  return values_.at(option).back();
}

std::string Arguments::required(const std::string& option) const {
  if (!has(option)) throw UsageError("option --" + option + " is required");
  return values_.at(option).back();
}

std::vector<std::string> Arguments::values(const std::string& option) const {
  return has(option) ? values_.at(option) : std::vector<std::string>();
}

std::int64_t Arguments::integer(const std::string& option, std::int64_t fallback,
                                std::int64_t minimum, std::int64_t maximum) const {
  if (!has(option)) return fallback;
  const std::string text = required(option);
  const char* end = text.data() + text.size();
  std::int64_t number = 0;
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || stop != end || number < minimum || number > maximum) {
    throw UsageError("option --" + option + " takes a whole number from " +
                     std::to_string(minimum) + " to " + std::to_string(maximum) + ", not \"" +
                     text + "\"");
  }
  return number;
}

}  // namespace live_views::cli
