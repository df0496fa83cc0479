#pragma once

#include <array>
#include <optional>

#include "engine/groups/accumulator.hpp"
#include "engine/groups/sorted_rows.hpp"

namespace live_views::engine {

/// Thrown where the rows of a partition make a function or the frame fail.
struct WindowError : std::exception {};

struct FrameBound {
  enum class Kind : std::uint8_t { unbounded, preceding, current, following };

  Kind kind = Kind::unbounded;
  /// Equal for all rows of a partition.
  std::size_t offset_column = 0;
  /// For RANGE: whether `value` is at most (if `less`) or at least `base` minus (if `subtract`) or
  /// plus `offset`. May throw `WindowError`.
  std::function<bool(Value value, Value base, Value offset, bool subtract, bool less)> in_range =
      {};

  bool is_bounded() const { return kind != Kind::unbounded; }
  bool has_offset() const { return kind == Kind::preceding || kind == Kind::following; }
};

struct Frame {
  enum class Unit : std::uint8_t { rows, range, groups };
  enum class Exclusion : std::uint8_t { nothing, current_row, group, ties };

  Unit unit = Unit::range;
  FrameBound start;
  FrameBound end;
  Exclusion exclusion = Exclusion::nothing;
  /// False if a later row can have an earlier bound, as when months are added to timestamps. A
  /// bound never moves back, so it then depends on all earlier rows.
  bool is_monotonic = true;
};

/// An accumulator's state, in memory of its own.
class AccumulatorState {
 public:
  explicit AccumulatorState(AccumulatorPtr accumulator)
      : accumulator_(std::move(accumulator)), words_(words_for(accumulator_->state_bytes())) {
    accumulator_->construct(get());
  }
  AccumulatorState(AccumulatorState&&) noexcept = default;
  AccumulatorState& operator=(AccumulatorState&&) = delete;
  ~AccumulatorState() {
    if (accumulator_ != nullptr) accumulator_->destroy(get());
  }

  const Accumulator* accumulator() const { return accumulator_.get(); }
  void* get() { return words_.data(); }
  void add(Row row, Weight weight) { accumulator_->add(get(), row, weight); }

 private:
  AccumulatorPtr accumulator_;
  StateVector<Word> words_;
};

struct WindowPartition {
  SortedRows rows;
  /// One entry for each group of peers, where a function or the frame counts them.
  SortedRows peer_groups;
  /// In a large partition, the summary of all rows for each aggregate with an unbounded frame.
  StateVector<AccumulatorState> totals;
};

/// The rows of a frame in order: those before the excluded ones, the current row if only its ties
/// are excluded, and those after.
using FramePieces = std::array<Span, 3>;

/// Answers questions by position about a partition that is not empty and does not change meanwhile.
/// Each takes logarithmic time, and amortized constant time when asked of each row in turn.
class PartitionView {
 public:
  PartitionView(WindowPartition& partition, const RowOrder& order, const Frame& frame);

  const SortedRows& rows() const { return partition_.rows; }
  const Frame& frame() const { return frame_; }
  const RowOrder& order() const { return order_; }
  Span all() const { return {0, size_}; }
  Weight size() const { return size_; }
  /// Null if the partition keeps none for this accumulator.
  AccumulatorState* total(const Accumulator& accumulator) const;

  Row row(Weight position) { return current_.at(position).key.row; }
  Span peers(Weight position);
  /// The number of peer groups before the row's own.
  std::int64_t group_number(Weight position);
  /// The first position of a peer group, or the nearest end of the partition if there is none.
  Weight group_start(std::int64_t number) const;
  /// Where the frame starts and ends, before exclusion. The end can lie before the start.
  Span bounds(Weight position);
  FramePieces pieces(Weight position);

 private:
  struct Edge {
    const FrameBound& bound;
    bool is_end;
    Value offset;
    SortedRows::Reader reader;
  };

  Edge edge(const FrameBound& bound, bool is_end) const;
  Weight locate(Edge& edge, Weight position, std::optional<Weight> previous);
  Weight locate_by_value(Edge& edge, Weight position, std::optional<Weight> previous);

  WindowPartition& partition_;
  const RowOrder& order_;
  const Frame& frame_;
  Weight size_;
  SortedRows::Reader current_;
  Edge start_;
  Edge end_;
  Span peers_;
  std::optional<std::int64_t> group_number_;
  Span bounds_;
  /// The rows that have these bounds.
  Span bounded_rows_;
};

}  // namespace live_views::engine
