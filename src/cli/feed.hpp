#pragma once

#include "cli/client/connection.hpp"
#include "cli/client/signals.hpp"
#include "cli/page.hpp"

namespace live_views::cli {

/// A table that follows something in the database, one query at a time.
class Feed {
 public:
  virtual ~Feed() = default;

  /// Sends the next query.
  virtual void ask(Connection& connection) = 0;
  /// Returns whether the table is worth showing again.
  virtual bool take(const Result& answer) = 0;
  /// After a failure. The old rows stay until the next answer.
  virtual void start_over() = 0;

  virtual std::size_t rows() const = 0;
  virtual Page page(std::size_t first_row, std::size_t most_rows) const = 0;
};

/// --interval and --once.
std::vector<Option> feed_options(Milliseconds default_interval);

/// Shows a feed until the user stops it: in place on a terminal, and otherwise again and again. It
/// outlasts any failure but one of the first query.
int show_feed(Feed& feed, const Arguments& arguments, Milliseconds default_interval);

}  // namespace live_views::cli
