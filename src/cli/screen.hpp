#pragma once

#include "cli/feed.hpp"

struct screen;

namespace live_views::cli {

/// The terminal, taken over to show a table that scrolls.
class Screen {
 public:
  /// Null unless standard input and output are a terminal that can do that.
  static std::unique_ptr<Screen> open();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  /// `trouble` takes the place of the help line, unless it is empty.
  void draw(const Feed& feed, const std::string& trouble);
  /// Acts on key presses and resizes, and returns whether there were any. Throws `Stopped` for the
  /// key that quits.
  bool read_keys();

 private:
  explicit Screen(screen* terminal);

  screen* terminal_;
  std::ptrdiff_t first_row_ = 0;
  std::ptrdiff_t first_column_ = 0;
  /// They only grow, so that the table does not jitter.
  std::vector<std::size_t> widths_;
};

}  // namespace live_views::cli
