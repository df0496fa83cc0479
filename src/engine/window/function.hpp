#pragma once

#include "engine/delta.hpp"
#include "engine/window/impact.hpp"

namespace live_views::engine {

/// A window function. Its results depend on the partition's rows alone, since they are computed
/// again to be retracted. Any call may throw `WindowError`.
class WindowFunction {
 public:
  virtual ~WindowFunction() = default;

  /// Marks every row that stays and whose result can change.
  virtual void mark(Impact& impact) = 0;

  /// A pass visits spans that are not empty, in ascending order, and each row of them in turn.
  virtual void start_pass(PartitionView& /*view*/) {}
  virtual void start_span(PartitionView& /*view*/, Span /*span*/) {}
  virtual void add_result(PartitionView& view, Weight position, RowBuilder& out) = 0;
  virtual void finish_pass(PartitionView& /*view*/) {}

  virtual bool counts_peer_groups() const { return false; }
  /// What large partitions should keep a total of, if anything.
  virtual AccumulatorPtr total(const Frame& /*frame*/) const { return nullptr; }
};

using WindowFunctionPtr = std::unique_ptr<WindowFunction>;

/// An integer argument. Knowing that it is constant lets a function mark fewer rows.
struct CountArgument {
  std::optional<std::int64_t> constant = {};
  std::size_t column = 0;

  std::optional<std::int64_t> at(Row row) const {
    if (constant || row[column].is_null()) return constant;
    return row[column].integer();
  }
};

enum class Ranking : std::uint8_t { row_number, rank, dense_rank, percent_rank, cume_dist };

WindowFunctionPtr ranking(Ranking kind);
/// `buckets` is positive.
WindowFunctionPtr ntile(std::int64_t buckets);

/// lag (`direction` is -1) and lead (1).
WindowFunctionPtr neighbour(std::size_t column, int direction, CountArgument distance,
                            std::optional<std::size_t> default_column);
/// first_value is the case of 1.
WindowFunctionPtr nth_value(std::size_t column, CountArgument number);
WindowFunctionPtr last_value(std::size_t column);

/// An aggregate that slides with the frame. It reads only `columns`.
WindowFunctionPtr sliding_aggregate(AggregateFunction function, Columns columns);

/// Evaluates a function over `rows` as if they were a whole partition, and appends the results at
/// the positions `wanted` to `results`, each as a row of one column.
using SliceEvaluator =
    std::function<void(std::span<const Change> rows, Span wanted, Delta& results)>;

/// Any function. If it `reads_only_frame`, it is given no more rows than the frames need.
WindowFunctionPtr delegated(SliceEvaluator evaluate, bool reads_only_frame);

}  // namespace live_views::engine
