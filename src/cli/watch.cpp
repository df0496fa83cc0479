// live-views watch: a copy of a view, kept by folding its changes.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <map>

#include "cli/commands.hpp"
#include "cli/feed.hpp"

namespace live_views::cli {
namespace {

constexpr Milliseconds kWatchInterval(100);
constexpr Milliseconds kStandOutTime(1000);
/// The cursor and the diff come before the view's columns.
constexpr int kLeadingColumns = 2;

bool is_number_type(Oid type) {
  // bigint, smallint, integer, oid, real, double precision and numeric.
  constexpr std::array<Oid, 7> kTypes = {20, 21, 23, 26, 700, 701, 1700};
  return std::ranges::find(kTypes, type) != kTypes.end();
}

/// Orders NULL last, numbers by value, and all else by its text.
struct Cell {
  bool is_null;
  double number;
  std::string text;

  auto operator<=>(const Cell&) const = default;
};

using Cells = std::vector<Cell>;

struct RowOrder {
  std::size_t column = 0;
  bool reversed = false;

  bool operator()(const Cells& left, const Cells& right) const {
    if (left.empty()) return false;
    auto order = left[column] <=> right[column];
    if (std::is_eq(order)) order = left <=> right;
    return reversed ? std::is_gt(order) : std::is_lt(order);
  }
};

class ViewCopy final : public Feed {
 public:
  explicit ViewCopy(const Arguments& arguments)
      : view_(arguments.operands()[0]),
        sort_column_(arguments.value("sort")),
        reversed_(arguments.has("reverse")) {}

  void ask(Connection& connection) override {
    if (!cursor_) {
      row_type_ = connection
                      .execute(
                          "SELECT reltype::regtype, live_views.channel(oid)"
                          " FROM pg_catalog.pg_class WHERE oid = $1::regclass",
                          {view_})
                      .text(0, 0);
    }
    connection.send("SELECT s.cursor, s.diff, (s.data).* FROM live_views.subscribe_rows(NULL::" +
                        row_type_ + ", $1, " + kPollingWait + ") AS s",
                    {cursor_});
  }

  bool take(const Result& answer) override {
    const bool is_snapshot = !cursor_;
    if (is_snapshot) begin(answer);
    const Time now = is_snapshot ? Time() : std::chrono::steady_clock::now();
    bool changed = is_snapshot;
    for (int row = 0; row < answer.rows(); ++row) {
      const std::int64_t diff = std::stoll(answer.text(row, 1));
      if (diff == 0) continue;
      const auto entry = rows_.try_emplace(read_cells(answer, row)).first;
      entry->second = {entry->second.count + diff, now};
      if (entry->second.count == 0) rows_.erase(entry);
      row_count_ += diff;
      changes_ += is_snapshot ? 0 : std::abs(diff);
      changed = true;
    }
    cursor_ = answer.text(answer.rows() - 1, 0);
    return changed;
  }

  void start_over() override { cursor_.reset(); }

  std::size_t rows() const override { return row_count_; }

  Page page(std::size_t first_row, std::size_t most_rows) const override {
    Page page{view_ + ": " + counted(row_count_, "row") + ", " + counted(changes_, "change"),
              columns_,
              {}};
    const Time recent = std::chrono::steady_clock::now() - kStandOutTime;
    std::size_t number = 0;
    for (auto row = rows_.begin(); row != rows_.end() && page.rows.size() < most_rows; ++row) {
      for (std::int64_t copy = 0; copy < row->second.count && page.rows.size() < most_rows;
           ++copy) {
        if (number++ < first_row) continue;
        page.rows.push_back({{}, row->second.changed > recent});
        for (const Cell& cell : row->first) page.rows.back().cells.push_back(cell.text);
      }
    }
    return page;
  }

 private:
  using Time = std::chrono::steady_clock::time_point;

  struct Copies {
    std::int64_t count = 0;
    Time changed;
  };

  static std::string counted(std::int64_t count, const std::string& noun) {
    return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
  }

  void begin(const Result& snapshot) {
    columns_.clear();
    for (int column = kLeadingColumns; column < snapshot.columns(); ++column) {
      columns_.push_back(
          {PQfname(snapshot.get(), column), is_number_type(PQftype(snapshot.get(), column))});
    }
    RowOrder order{0, reversed_};
    if (sort_column_) {
      order.column =
          std::ranges::find(columns_, *sort_column_, &Page::Column::name) - columns_.begin();
      if (order.column == columns_.size()) {
        throw UsageError(view_ + " has no column \"" + *sort_column_ + "\" to sort by");
      }
    }
    rows_ = std::map<Cells, Copies, RowOrder>(order);
    row_count_ = 0;
  }

  Cells read_cells(const Result& answer, int row) const {
    Cells cells;
    cells.reserve(columns_.size());
    for (int column = kLeadingColumns; column < answer.columns(); ++column) {
      Cell cell{answer.is_null(row, column), 0, answer.text(row, column)};
      if (columns_[cells.size()].aligns_right)
        cell.number = std::strtod(cell.text.c_str(), nullptr);
      if (std::isnan(cell.number)) cell.number = std::numeric_limits<double>::infinity();
      cells.push_back(std::move(cell));
    }
    return cells;
  }

  std::string view_;
  std::optional<std::string> sort_column_;
  bool reversed_;
  std::string row_type_;
  std::optional<std::string> cursor_;
  std::vector<Page::Column> columns_;
  std::map<Cells, Copies, RowOrder> rows_;
  std::int64_t row_count_ = 0;
  std::int64_t changes_ = 0;
};

}  // namespace

Command watch_command() {
  std::vector<Option> options = feed_options(kWatchInterval);
  options.push_back({"sort", "COLUMN", "order the rows by this column first"});
  options.push_back({"reverse", "", "reverse their order"});
  return {"watch",
          {"VIEW"},
          "show a view as a table that updates in place",
          options,
          [](const Arguments& arguments) {
            ViewCopy copy(arguments);
            return show_feed(copy, arguments, kWatchInterval);
          }};
}

}  // namespace live_views::cli
