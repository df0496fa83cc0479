#include "cli/client/text.hpp"

#include <array>
#include <boost/locale/utf.hpp>
#include <cstdio>

namespace live_views::cli {
namespace {

namespace utf = boost::locale::utf;

/// Beside the control characters, those that break a line or reverse the text after them.
bool acts_on_terminal(utf::code_point code) {
  return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string spelled_out(unsigned code) {
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), code <= 0xff ? "\\x%02x" : "\\u%04x", code);
  return text.data();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  for (const auto* next = text.begin(); next != text.end();) {
    const auto* start = next;
    const utf::code_point code = utf::utf_traits<char>::decode(next, text.end());
    if (code == utf::illegal || code == utf::incomplete) {
      safe += spelled_out(static_cast<unsigned char>(*start));
      next = start + 1;
    } else if (acts_on_terminal(code)) {
      safe += spelled_out(code);
    } else {
      safe.append(start, next);
    }
  }
  return safe;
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
