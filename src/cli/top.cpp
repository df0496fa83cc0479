// live-views top: the state of every live view of a database.

#include <algorithm>
#include <cmath>
#include <map>

#include "cli/commands.hpp"
#include "cli/feed.hpp"

namespace live_views::cli {
namespace {

constexpr Milliseconds kTopInterval(1000);

constexpr const char* kStatusQuery = R"(
  SELECT view, concat_ws(' ', state, floor(100 * progress) || '%'),
         CASE WHEN incremental THEN 'yes' ELSE 'no' END,
         round(1000 * extract(epoch FROM lag)::numeric, 1), rows_in, rows_out, fallback_reads,
         pg_size_pretty(state_bytes), error
  FROM live_views.status
  ORDER BY state = 'live', view::text)";

enum StatusColumn {
  kView,
  kState,
  kIncremental,
  kLag,
  kRowsIn,
  kRowsOut,
  kFallbackReads,
  kMemory,
  kError,
};

class Overview final : public Feed {
 public:
  void ask(Connection& connection) override { connection.send(kStatusQuery); }

  bool take(const Result& status) override {
    const auto now = std::chrono::steady_clock::now();
    const double seconds = std::chrono::duration<double>(now - sampled_).count();
    std::map<std::pair<std::string, int>, double> totals;
    rows_.clear();
    for (int row = 0; row < status.rows(); ++row) {
      Page::Row& shown = rows_.emplace_back(Page::Row{{}, status.at(row, kState) != "live"});
      for (int column = kView; column <= kError; ++column) {
        std::string cell = status.text(row, column);
        if (column >= kRowsIn && column <= kFallbackReads && !cell.empty()) {
          const std::pair counter(status.text(row, kView), column);
          const double total = totals[counter] = std::stod(cell);
          const auto earlier = totals_.find(counter);
          // A worker that restarts counts from zero again.
          const bool is_known = earlier != totals_.end() && earlier->second <= total;
          cell = is_known ? std::to_string(std::llround((total - earlier->second) / seconds)) : "";
        }
        shown.cells.push_back(std::move(cell));
      }
    }
    totals_ = std::move(totals);
    sampled_ = now;
    return ++samples_ > 1;
  }

  void start_over() override { totals_.clear(); }

  std::size_t rows() const override { return rows_.size(); }

  Page page(std::size_t first_row, std::size_t most_rows) const override {
    const auto not_live = std::ranges::count(rows_, true, &Page::Row::stands_out);
    const auto first = rows_.begin() + first_row;
    return {
        "live views: " + std::to_string(rows_.size()) + ", not live: " + std::to_string(not_live),
        {{"view", false},
         {"state", false},
         {"incr", false},
         {"lag ms", true},
         {"in/s", true},
         {"out/s", true},
         {"fallback/s", true},
         {"memory", true},
         {"error", false}},
        {first, first + std::min(most_rows, rows_.size() - first_row)}};
  }

 private:
  std::vector<Page::Row> rows_;
  std::map<std::pair<std::string, int>, double> totals_;
  std::chrono::steady_clock::time_point sampled_;
  /// Rates need two.
  std::size_t samples_ = 0;
};

}  // namespace

Command top_command() {
  return {"top",
          {},
          "show the lag, rates, memory and errors of all views",
          feed_options(kTopInterval),
          [](const Arguments& arguments) {
            Overview overview;
            return show_feed(overview, arguments, kTopInterval);
          }};
}

}  // namespace live_views::cli
