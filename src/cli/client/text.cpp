#include "cli/client/text.hpp"

#include <unistd.h>

#include <array>
#include <boost/locale/utf.hpp>
#include <cerrno>
#include <cstdio>
#include <system_error>

namespace live_views::cli {
namespace {

namespace utf = boost::locale::utf;

/// Beside the control characters, those that break a line or reverse the text after them.
bool acts_on_terminal(utf::code_point code) {
  return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string in_hexadecimal(const char* format, unsigned code) {
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), format, code);
  return text.data();
}

/// As JSON does, so that JSON stays valid.
std::string spelled_out(utf::code_point code) {
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  return in_hexadecimal("\\u%04x", code);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  for (const auto* next = text.begin(); next != text.end();) {
    const auto* start = next;
    const utf::code_point code = utf::utf_traits<char>::decode(next, text.end());
    if (code == utf::illegal || code == utf::incomplete) {
      safe += in_hexadecimal("\\x%02x", static_cast<unsigned char>(*start));
      next = start + 1;
    } else if (acts_on_terminal(code)) {
      safe += spelled_out(code);
    } else {
      safe.append(start, next);
    }
  }
  return safe;
}

void print(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDOUT_FILENO, text.data(), text.size());
    if (written < 0 && errno != EINTR) {
      throw std::system_error(errno, std::generic_category(), "could not write the output");
    }
    text.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void report(std::string_view message) {
  std::string text = "live-views: ";
  while (!message.empty()) {
    std::string_view line = message.substr(0, message.find('\n'));
    message.remove_prefix(std::min(message.size(), line.size() + 1));
    // libpq indents its advice.
    if (line.starts_with('\t')) line.remove_prefix(1);
    text += printable(line) + "\n";
  }
  std::fputs(text.c_str(), stderr);
}

}  // namespace live_views::cli
