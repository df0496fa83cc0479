#pragma once

#include <string>
#include <vector>

namespace live_views::cli {

/// Some rows of a table. Its text is UTF-8, and may hold anything.
struct Page {
  struct Column {
    std::string name;
    bool aligns_right;
  };
  struct Row {
    std::vector<std::string> cells;
    bool stands_out;
  };

  std::string title;
  std::vector<Column> columns;
  std::vector<Row> rows;
};

/// Makes text safe to show, and cuts or pads it to a number of terminal cells.
std::wstring fit(std::string_view text, std::size_t width, bool aligns_right = false);

/// Widens each column to its widest cell, up to `widest`.
void widen_columns(const Page& page, std::size_t widest, std::vector<std::size_t>& widths);

/// The heading and then the rows, from a column onwards.
std::vector<std::wstring> lay_out(const Page& page, const std::vector<std::size_t>& widths,
                                  std::size_t first_column);

/// Cuts a line of `lay_out` to a number of terminal cells.
std::wstring clip(std::wstring line, std::size_t width);

/// The whole page as lines of UTF-8, with nothing cut.
std::string as_plain_text(const Page& page);

}  // namespace live_views::cli
