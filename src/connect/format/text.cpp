#include "connect/format/text.hpp"

#include <algorithm>
#include <cctype>

#include "cli/client/text.hpp"
#include "connect/format/field.hpp"

namespace live_views::connect {

constexpr std::string_view kBase64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    std::size_t end = std::min(text.find(separator), text.size());
    parts.emplace_back(trim(text.substr(0, end)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (&part != parts.data()) joined += separator;
    joined += part;
  }
  return joined;
}

std::string fold_name(std::string_view name) {
  std::string folded = to_lower(name);
  std::erase_if(folded, [](unsigned char c) { return c < 0x80 && !std::isalnum(c); });
  return name.starts_with('_') ? '_' + folded : folded;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLength = 80;
  return '"' + cli::printable(text.substr(0, kLength)) + (text.size() > kLength ? "...\"" : "\"");
}

std::string printable_lines(std::string_view message) {
  std::vector<std::string> lines = split(message, '\n');
  for (std::string& line : lines) line = cli::printable(line);
  return join(lines, "\n");
}

std::string to_hex(std::string_view bytes) {
  std::string hex;
  hex.reserve(2 * bytes.size());
  for (unsigned char byte : bytes) {
    hex += "0123456789abcdef"[byte >> 4];
    hex += "0123456789abcdef"[byte & 15];
  }
  return hex;
}

std::string from_hex(std::string_view text) {
  std::string bytes;
  for (; !text.empty(); text.remove_prefix(2)) {
    unsigned char byte = 0;
    const char* end = text.data() + 2;
    if (text.size() < 2 || std::from_chars(text.data(), end, byte, 16).ptr != end) {
      throw BadRecord("invalid hexadecimal text " + excerpt(text));
    }
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string to_base64(std::string_view bytes) {
  std::string text;
  unsigned bits = 0;
  int count = 0;
  for (unsigned char byte : bytes) {
    bits = bits << 8 | byte;
    for (count += 8; count >= 6;) text += kBase64Digits[bits >> (count -= 6) & 63];
  }
  if (count > 0) text += kBase64Digits[bits << (6 - count) & 63];
  return text.append(-text.size() % 4, '=');
}

std::string from_base64(std::string_view text) {
  std::string bytes;
  unsigned bits = 0;
  int count = 0;
  for (char c : text.substr(0, text.find_last_not_of('=') + 1)) {
    std::size_t digit = c == '-' ? 62 : c == '_' ? 63 : kBase64Digits.find(c);  // also for URLs
    if (digit == std::string_view::npos) throw BadRecord("invalid base64 text " + excerpt(text));
    bits = bits << 6 | digit;
    if ((count += 6) >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

void append_json_string(std::string& out, std::string_view text) {
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  out += '"';
  std::size_t copied = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    char c = text[at];
    if (static_cast<unsigned char>(c) >= 0x20 && c != '"' && c != '\\') continue;
    out.append(text.substr(copied, at - copied)) += '\\';
    copied = at + 1;
    if (std::size_t index = kEscaped.find(c); index != kEscaped.npos) {
      out += "\"\\bfnrt"[index];
    } else {
      out.append("u00").append(to_hex({&c, 1}));
    }
  }
  out.append(text.substr(copied)) += '"';
}

std::string json_string(std::string_view text) {
  std::string json;
  append_json_string(json, text);
  return json;
}

std::string percent_decode(std::string_view text, bool in_form) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto is_hex = [&](std::size_t i) {
      return i < text.size() && std::isxdigit(static_cast<unsigned char>(text[i]));
    };
    if (text[at] == '%' && is_hex(at + 1) && is_hex(at + 2)) {
      decoded += from_hex(text.substr(at + 1, 2));
      at += 2;
    } else {
      decoded += in_form && text[at] == '+' ? ' ' : text[at];
    }
  }
  return decoded;
}

}  // namespace live_views::connect
