#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace live_views::connect {

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

inline std::string_view trim(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

bool is_ascii(std::string_view text);
std::string_view without_byte_order_mark(std::string_view text);
std::string to_lower(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (text.append(parts), ...);
  return text;
}

/// "Order ID", "order-id" and "orderId" all give "orderid". A leading underscore stays.
std::string fold_name(std::string_view name);

/// The start of a value, in quotes, for a message.
std::string excerpt(std::string_view text);

/// Makes a message safe for a text column and for a terminal.
std::string printable_lines(std::string_view message);

std::string to_hex(std::string_view bytes);
std::string to_base64(std::string_view bytes);
inline std::string to_bytea(std::string_view bytes) { return "\\x" + to_hex(bytes); }

void append_json_string(std::string& out, std::string_view text);
std::string json_string(std::string_view text);

/// Decodes "%20" and its like. A plus sign stands for a space only `in_form` data.
std::string percent_decode(std::string_view text, bool in_form);

/// These throw BadRecord.
std::string from_hex(std::string_view text);
std::string from_base64(std::string_view text);

template <class Number = std::int64_t>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const char* end = text.data() + text.size();
  auto result = std::from_chars(text.data(), end, number);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return number;
}

/// The shortest text that reads back as the same value.
template <class Number>
std::string format_number(Number number) {
  char buffer[32];
  return {buffer, std::to_chars(buffer, buffer + sizeof buffer, number).ptr};
}

}  // namespace live_views::connect
