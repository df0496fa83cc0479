#include "cli/screen.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <limits>

#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>

namespace live_views::cli {
namespace {

/// The title, the heading and the help line.
constexpr int kFrameLines = 3;

std::ptrdiff_t visible_rows() { return std::max(LINES - kFrameLines, 1); }

void put_line(int line, const std::wstring& text, attr_t style) {
  attrset(int(style));
  mvaddwstr(line, 0, clip(text, COLS).c_str());
}

}  // namespace

std::unique_ptr<Screen> Screen::open() {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) return nullptr;
  screen* terminal = newterm(nullptr, stdout, stdin);
  if (terminal == nullptr) return nullptr;
  std::unique_ptr<Screen> opened(new Screen(terminal));
  const bool moves_cursor = tigetstr("cup") != nullptr;
  return moves_cursor ? std::move(opened) : nullptr;
}

Screen::Screen(screen* terminal) : terminal_(terminal) {
  cbreak();
  noecho();
  curs_set(0);
  keypad(stdscr, true);
  nodelay(stdscr, true);
  set_escdelay(25);
}

Screen::~Screen() {
  endwin();
  delscreen(terminal_);
}

void Screen::draw(const Feed& feed, const std::string& trouble) {
  const auto rows = std::ptrdiff_t(feed.rows());
  first_row_ = std::clamp<std::ptrdiff_t>(first_row_, 0, std::max(rows - visible_rows(), {}));
  const Page page = feed.page(first_row_, visible_rows());
  const auto columns = std::ptrdiff_t(page.columns.size());
  first_column_ = std::clamp<std::ptrdiff_t>(first_column_, 0, std::max(columns - 1, {}));
  if (widths_.size() != page.columns.size()) widths_.clear();
  widen_columns(page, std::max(COLS / 2, 10), widths_);
  // The last column crowds out no other.
  if (!widths_.empty() && !page.columns.back().aligns_right) widths_.back() = COLS;
  const std::vector<std::wstring> lines = lay_out(page, widths_, first_column_);

  erase();
  put_line(0, fit(page.title, COLS), A_BOLD);
  put_line(1, lines[0], A_NORMAL);
  mvchgat(1, 0, -1, A_REVERSE, 0, nullptr);
  for (std::size_t row = 0; row < page.rows.size(); ++row) {
    put_line(int(2 + row), lines[1 + row], page.rows[row].stands_out ? A_BOLD : A_NORMAL);
  }
  std::string help = "q quits, arrows scroll";
  if (rows > visible_rows()) {
    help += "; rows " + std::to_string(first_row_ + 1) + " to " +
            std::to_string(first_row_ + page.rows.size());
  }
  put_line(LINES - 1, fit(trouble.empty() ? help : trouble, COLS - 1),
           trouble.empty() ? A_DIM : A_STANDOUT);
  refresh();
}

bool Screen::read_keys() {
  bool any = false;
  for (int key = getch(); key != ERR; key = getch()) {
    any = true;
    switch (key) {
      case 'q':
      case 'Q': throw Stopped();
      case KEY_UP: --first_row_; break;
      case KEY_DOWN: ++first_row_; break;
      case KEY_PPAGE: first_row_ -= visible_rows(); break;
      case ' ':
      case KEY_NPAGE: first_row_ += visible_rows(); break;
      case KEY_HOME: first_row_ = 0; break;
      case KEY_END: first_row_ = std::numeric_limits<int>::max(); break;
      case KEY_LEFT: --first_column_; break;
      case KEY_RIGHT: ++first_column_; break;
      case KEY_RESIZE: widths_.clear(); break;
      default: break;
    }
  }
  return any;
}

}  // namespace live_views::cli
