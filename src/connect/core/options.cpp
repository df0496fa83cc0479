#include "connect/core/options.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "cli/client/errors.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {

std::optional<std::string> choice(const cli::Arguments& arguments, const std::string& option,
                                  std::string_view allowed) {
  std::optional<std::string> value = arguments.value(option);
  if (!value) return value;
  value = to_lower(*value);
  std::vector<std::string> names = split(allowed, ',');
  if (std::find(names.begin(), names.end(), *value) != names.end()) return value;
  throw cli::UsageError(concat("--", option, " takes one of: ", allowed));
}

std::string read_small_file(const std::string& path) {
  std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "r"), std::fclose);
  std::string text(1 << 20, '\0');
  if (file) text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (!file || std::ferror(file.get())) {
    throw std::system_error(errno, std::generic_category(), "could not read " + excerpt(path));
  }
  if (!std::feof(file.get())) throw std::runtime_error(excerpt(path) + " is larger than 1 MB");
  // Read as one line, a file with carriage returns alone would lose its settings, TLS among them.
  for (std::size_t at = 0; (at = text.find('\r', at)) != text.npos; ++at) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
  return std::string(without_byte_order_mark(text));
}

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (!value || *value == '\0') return std::nullopt;
  return value;
}

std::vector<cli::Option> operator+(std::vector<cli::Option> first,
                                   const std::vector<cli::Option>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace live_views::connect
