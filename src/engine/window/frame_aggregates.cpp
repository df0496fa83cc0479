// Functions of all the rows in a frame.

#include "engine/window/function.hpp"

namespace live_views::engine {
namespace {

/// An accumulator's state, and the rows that are in it.
class Slider {
 public:
  Slider(const SortedRows& rows, AccumulatorState& state, Span covered)
      : state_(state), covered_{covered, Span(), Span()}, entering_(rows), leaving_(rows) {}

  void* state() { return state_.get(); }

  /// Returns whether any row entered or left.
  bool move_to(const FramePieces& pieces) {
    bool moved = false;
    for (std::size_t index = 0; index < pieces.size(); ++index) {
      const Span from = covered_[index];
      const Span to = pieces[index].empty() ? Span() : pieces[index];
      if (from == to) continue;
      add_outside(entering_, to, from, 1);
      add_outside(leaving_, from, to, -1);
      covered_[index] = to;
      moved = true;
    }
    return moved;
  }

 private:
  void add_outside(SortedRows::Reader& reader, Span span, Span except, Weight sign) {
    reader.for_each_outside(span, except,
                            [&](Row row, Weight copies) { state_.add(row, sign * copies); });
  }

  AccumulatorState& state_;
  FramePieces covered_;
  SortedRows::Reader entering_;
  SortedRows::Reader leaving_;
};

/// A pass starts from no rows or from the partition's total, whichever is nearer its first frame.
/// A running sum near the end of a partition is then the total less the few rows after it.
class SlidingAggregate final : public WindowFunction {
 public:
  SlidingAggregate(AggregateFunction function, Columns columns)
      : function_(std::move(function)), columns_(std::move(columns)) {}

  AccumulatorPtr total(const Frame& frame) const override {
    return frame.start.is_bounded() && frame.end.is_bounded() ? nullptr : function_.accumulator;
  }

  void mark(Impact& impact) override {
    const Frame& frame = impact.view().frame();
    if (frame.end.is_bounded() != frame.start.is_bounded()) {
      frame.end.is_bounded() ? impact.mark_after_imbalance(columns_)
                             : impact.mark_before_imbalance(columns_);
    } else if (!frame.start.is_bounded() && !impact.is_balanced(columns_)) {
      if (frame.exclusion != Frame::Exclusion::nothing || changes_total(impact)) impact.mark_all();
    }
    impact.mark_near_frames();
  }

  void start_pass(PartitionView& /*view*/) override { forget(); }

  void add_result(PartitionView& view, Weight position, RowBuilder& out) override {
    const FramePieces pieces = view.pieces(position);
    const bool is_first = !slider_;
    if (is_first) start_sliding(view, view.bounds(position));
    if (slider_->move_to(pieces) || is_first) result_ = finish(slider_->state(), builder_);
    out.add(result_[0]);
  }

  void finish_pass(PartitionView& view) override {
    if (slider_ && !own_state_) slider_->move_to({view.all(), Span(), Span()});
    forget();
  }

 private:
  Row finish(void* state, RowBuilder& builder) const {
    builder.start(1);
    if (!function_.finish(state, Row(), builder)) throw WindowError();
    return builder.finish();
  }

  bool changes_total(const Impact& impact) {
    AccumulatorState* total = impact.view().total(*function_.accumulator);
    if (total == nullptr) return true;
    const OwnedRow before(finish(total->get(), builder_));
    for (const Impact::Edit& edit : impact.edits()) total->add(edit.key.row, edit.weight);
    const Row after = finish(total->get(), builder_);
    for (const Impact::Edit& edit : impact.edits()) total->add(edit.key.row, -edit.weight);
    return before.row() != after;
  }

  void start_sliding(const PartitionView& view, Span first_frame) {
    AccumulatorState* total = view.total(*function_.accumulator);
    if (total != nullptr && first_frame.size() > view.size() / 2) {
      slider_.emplace(view.rows(), *total, view.all());
    } else {
      slider_.emplace(view.rows(), own_state_.emplace(function_.accumulator), Span());
    }
  }

  void forget() {
    slider_.reset();
    own_state_.reset();
  }

  AggregateFunction function_;
  Columns columns_;
  std::optional<AccumulatorState> own_state_;
  std::optional<Slider> slider_;
  RowBuilder builder_;
  Row result_;
};

class Delegated final : public WindowFunction {
 public:
  Delegated(SliceEvaluator evaluate, bool reads_only_frame)
      : evaluate_(std::move(evaluate)), reads_only_frame_(reads_only_frame) {}

  void mark(Impact& impact) override {
    reads_only_frame_ ? impact.mark_whole_frames() : impact.mark_all();
  }

  void start_span(PartitionView& view, Span span) override {
    Span slice = view.all();
    if (reads_only_frame_ && view.frame().is_monotonic) {
      slice = span.stretched_to(view.bounds(span.begin).begin)
                  .stretched_to(view.bounds(span.end - 1).end);
    }
    std::vector<Change> rows;
    SortedRows::Reader(view.rows()).for_each(slice, [&](Row row, Weight copies) {
      rows.push_back({row, copies});
    });
    results_.clear();
    evaluate_(rows, {span.begin - slice.begin, span.end - slice.begin}, results_);
    next_ = results_.begin();
  }

  void add_result(PartitionView& /*view*/, Weight /*position*/, RowBuilder& out) override {
    out.add((*next_).row[0]);
    ++next_;
  }

  void finish_pass(PartitionView& /*view*/) override { results_.clear(); }

 private:
  SliceEvaluator evaluate_;
  bool reads_only_frame_;
  Delta results_;
  Delta::Iterator next_{nullptr};
};

}  // namespace

WindowFunctionPtr sliding_aggregate(AggregateFunction function, Columns columns) {
  return std::make_unique<SlidingAggregate>(std::move(function), std::move(columns));
}

WindowFunctionPtr delegated(SliceEvaluator evaluate, bool reads_only_frame) {
  return std::make_unique<Delegated>(std::move(evaluate), reads_only_frame);
}

}  // namespace live_views::engine
