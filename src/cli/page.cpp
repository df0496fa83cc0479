#include "cli/page.hpp"

#include <boost/locale/encoding_utf.hpp>
#include <cwchar>
#include <limits>

#include "cli/client/text.hpp"

namespace live_views::cli {
namespace {

using boost::locale::conv::utf_to_utf;

std::size_t width_of(std::wstring_view text) {
  std::size_t width = 0;
  for (const wchar_t character : text) width += wcwidth(character);
  return width;
}

/// Looks at no more of a long value than can fill `width`.
std::wstring displayable(std::string_view text, std::size_t width) {
  constexpr std::size_t kMostBytesInCell = 32;
  if (text.size() / kMostBytesInCell > width) text = text.substr(0, (width + 1) * kMostBytesInCell);
  std::wstring wide = utf_to_utf<wchar_t>(printable(text));
  for (wchar_t& character : wide) {
    if (wcwidth(character) < 0) character = L'?';
  }
  return wide;
}

}  // namespace

std::wstring clip(std::wstring line, std::size_t width) {
  if (width_of(line) <= width) return line;
  if (width == 0) return {};
  std::size_t kept = 0;
  for (std::size_t used = 0; (used += wcwidth(line[kept])) < width;) ++kept;
  line.resize(kept);
  return line + (wcwidth(L'…') == 1 ? L'…' : L'>');
}

std::wstring fit(std::string_view text, std::size_t width, bool aligns_right) {
  const std::wstring shown = clip(displayable(text, width), width);
  const std::wstring padding(width - width_of(shown), L' ');
  return aligns_right ? padding + shown : shown + padding;
}

void widen_columns(const Page& page, std::size_t widest, std::vector<std::size_t>& widths) {
  widths.resize(page.columns.size());
  for (std::size_t column = 0; column < widths.size(); ++column) {
    std::size_t width = width_of(displayable(page.columns[column].name, widest));
    for (const Page::Row& row : page.rows) {
      width = std::max(width, width_of(displayable(row.cells[column], widest)));
    }
    widths[column] = std::min(std::max(widths[column], width), widest);
  }
}

std::vector<std::wstring> lay_out(const Page& page, const std::vector<std::size_t>& widths,
                                  std::size_t first_column) {
  std::vector<std::wstring> lines(1 + page.rows.size());
  for (std::size_t line = 0; line < lines.size(); ++line) {
    for (std::size_t column = first_column; column < widths.size(); ++column) {
      const Page::Column& heading = page.columns[column];
      if (column > first_column) lines[line] += L"  ";
      lines[line] += fit(line == 0 ? heading.name : page.rows[line - 1].cells[column],
                         widths[column], heading.aligns_right);
    }
    lines[line].erase(lines[line].find_last_not_of(L' ') + 1);
  }
  return lines;
}

std::string as_plain_text(const Page& page) {
  std::vector<std::size_t> widths;
  widen_columns(page, std::numeric_limits<std::size_t>::max(), widths);
  std::string text = printable(page.title) + "\n";
  for (const std::wstring& line : lay_out(page, widths, 0)) text += utf_to_utf<char>(line) + "\n";
  return text;
}

}  // namespace live_views::cli
