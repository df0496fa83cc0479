#include "connect/format/csv.hpp"

#include <algorithm>

#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

/// `opening` is the index of a field's first quote.
std::size_t find_closing_quote(std::string_view text, std::size_t opening) {
  std::size_t at = text.find('"', opening + 1);
  while (at != kNowhere && at + 1 < text.size() && text[at + 1] == '"') at = text.find('"', at + 2);
  return at;
}

}  // namespace

std::size_t find_csv_end(std::string_view text, const CsvDialect& dialect, char line_end) {
  std::size_t end = text.find(line_end);
  for (std::size_t at = 0; end != kNowhere; ++at) {
    at = text.substr(0, end).find('"', at);
    if (at == kNowhere) break;
    std::size_t start = at;
    while (dialect.padded && start > 0 && text[start - 1] == ' ') --start;
    if (start > 0 && text[start - 1] != dialect.delimiter) continue;
    at = find_closing_quote(text, at);
    if (at == kNowhere) return kNowhere;
    if (at > end) end = text.find(line_end, at);
  }
  return end;
}

std::string_view CsvReader::unquote(std::string_view record, std::size_t& at) {
  std::size_t closing = find_closing_quote(record, at);
  if (closing == kNowhere)
    throw BadRecord("a quote is never closed: " + excerpt(record.substr(at)));
  std::string_view text = record.substr(at + 1, closing - at - 1);
  at = closing + 1;
  while (at < record.size() && record[at] == ' ' && dialect.delimiter != ' ') ++at;
  if (at < record.size() && record[at] != dialect.delimiter) {
    throw BadRecord("text follows the closing quote of " + excerpt(text) +
                    "; a quote inside a quoted field is written twice");
  }
  if (text.find('"') == kNowhere) return text;
  std::size_t start = unquoted_.size();
  for (std::size_t i = 0; i < text.size(); i += text[i] == '"' ? 2 : 1) unquoted_ += text[i];
  return std::string_view(unquoted_).substr(start);
}

Fields& CsvReader::split(std::string_view record) {
  fields_.clear();
  unquoted_.clear();
  unquoted_.reserve(record.size());  // Fields point into it.
  for (std::size_t at = 0; at <= record.size(); ++at) {
    while (dialect.padded && at < record.size() && record[at] == ' ') ++at;
    if (at < record.size() && record[at] == '"') {
      fields_.push_back({{}, unquote(record, at), Kind::kCell});
      continue;
    }
    std::size_t start = at;
    while (at < record.size() && record[at] != dialect.delimiter) ++at;
    std::string_view text = record.substr(start, at - start);
    if (dialect.padded) text = trim(text);
    fields_.push_back({{}, text, text.empty() || text == dialect.null ? Kind::kNull : Kind::kCell});
  }
  return fields_;
}

Fields& CsvReader::read(std::string_view record) {
  split(record);
  auto is_blank = [](const Field& field) { return trim(field.text).empty(); };
  if (std::all_of(fields_.begin(), fields_.end(), is_blank) &&
      (names.size() > 1 || fields_[0].kind == Kind::kNull)) {
    fields_.clear();
    return fields_;
  }
  std::size_t kept = 0;
  for (std::size_t i = 0; i < std::max(fields_.size(), names.size()); ++i) {
    bool is_named = i < names.size() && !names[i].empty();
    if (!is_named && (i >= fields_.size() || is_blank(fields_[i]))) continue;
    if (i >= fields_.size() || i >= names.size()) {
      throw BadRecord(concat("the record has ", format_number(fields_.size()),
                             " fields, which do not fit the columns ", excerpt(join(names, ", ")),
                             ": ", excerpt(record)));
    }
    fields_[i].name = is_named ? std::string_view(names[i]) : "(with no heading)";
    fields_[kept++] = fields_[i];
  }
  fields_.resize(kept);
  return fields_;
}

}  // namespace live_views::connect
