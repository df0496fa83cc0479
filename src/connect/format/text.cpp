#include "connect/format/text.hpp"

#include <iconv.h>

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

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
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
    std::size_t digit = kBase64Digits.find(c);
    if (digit == std::string_view::npos) throw BadRecord("invalid base64 text " + excerpt(text));
    bits = bits << 6 | digit;
    if ((count += 6) >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

Transcoder::Transcoder(const std::string& encoding)
    : encoding_(encoding), converter_(iconv_open("UTF-8", encoding.c_str())) {
  if (converter_ == reinterpret_cast<iconv_t>(-1)) {
    throw std::runtime_error("unknown encoding " + excerpt(encoding));
  }
}

Transcoder::~Transcoder() { iconv_close(converter_); }

std::string_view Transcoder::convert(std::string_view text) {
  buffer_.resize(4 * text.size());
  char* input = const_cast<char*>(text.data());
  char* output = buffer_.data();
  std::size_t unread = text.size();
  std::size_t room = buffer_.size();
  if (iconv(converter_, &input, &unread, &output, &room) == static_cast<std::size_t>(-1)) {
    throw BadRecord("the text is not valid " + encoding_ + " at " + excerpt({input, unread}));
  }
  return {buffer_.data(), buffer_.size() - room};
}

}  // namespace live_views::connect
