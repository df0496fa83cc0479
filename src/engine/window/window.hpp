#pragma once

#include "engine/groups/partitioned.hpp"
#include "engine/window/function.hpp"

namespace live_views::engine {

/// The window functions that share a partition and an order. All of them see peers in one order,
/// which is `Row`'s own.
///
/// Rule:  each function marks the rows whose result a change can alter. Those are evaluated before
///        and after the change, and the difference is the output. No result is stored.
/// State: every input row, in order.
/// Cost:  logarithmic in the partition, plus the marked rows.
class Window final : public Partitioned<WindowPartition> {
 public:
  /// Leaves out the rows whose row_number, rank or dense_rank is above `most`. That function must
  /// be one of the plan's.
  struct RankLimit {
    Ranking ranking;
    std::int64_t most;
  };
  struct Clause {
    Frame frame;
    std::vector<WindowFunctionPtr> functions = {};
  };
  struct Plan {
    GroupKey partition;
    SortKey order;
    /// The output is these columns, and then each clause's results.
    Columns carried;
    std::vector<Clause> clauses = {};
    std::optional<RankLimit> limit = {};
    std::string cost = "the rows whose value can change";
  };

  Window(OperatorPtr input, Plan plan);

  std::string name() const override { return "Window"; }
  std::string cost() const override { return plan_.cost; }

 private:
  bool update(WindowPartition& partition, SortedRows changes, bool had_failed,
              Delta& output) override;
  bool update_marked(WindowPartition& partition, const SortedRows& changes, Delta& output);
  bool emit_all(WindowPartition& partition, Weight sign, Delta& output);
  void emit(WindowPartition& partition, std::span<const Span> spans, Weight sign, Delta& output);
  Weight cut(PartitionView& view) const;
  /// One for each clause.
  std::vector<PartitionView> views_of(WindowPartition& partition) const;
  /// Calls `visit` with each function and the view of its clause.
  void for_each_function(std::vector<PartitionView>& views, auto visit) const;

  void apply(WindowPartition& partition, const SortedRows& changes, Weight sign);
  void count_peers(WindowPartition& partition, const SortedRows& changes, Weight sign);
  void keep_totals(WindowPartition& partition) const;

  Plan plan_;
  std::size_t width_;
  bool counts_peer_groups_ = false;
  bool is_monotonic_ = true;
  Columns order_columns_;
  /// For rows of only those columns.
  RowOrder peer_order_;
  RowBuilder builder_;
};

}  // namespace live_views::engine
