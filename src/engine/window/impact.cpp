#include "engine/window/impact.hpp"

namespace live_views::engine {
namespace {

/// How many of the numbers from zero up to `limit` pass a test that holds for a prefix of them.
/// Costs the logarithm of the answer.
template <class Test>
Weight count_passing(Weight limit, Test passes) {
  Weight low = 0;
  Weight high = 0;
  while (high < limit && passes(high)) {
    low = high + 1;
    high = std::min(2 * low, limit);
  }
  while (low < high) {
    const Weight middle = low + (high - low) / 2;
    if (passes(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

class Balance {
 public:
  explicit Balance(const Columns& columns) : columns_(columns) {}

  void add(const Impact::Edit& edit) {
    poll_interrupts();
    net_.add(builder_.project(edit.key.row, columns_), edit.weight);
  }
  bool is_even() const { return net_.empty(); }

 private:
  const Columns& columns_;
  RowCounts net_;
  RowBuilder builder_;
};

}  // namespace

Impact::Impact(PartitionView& view, const SortedRows& changes) : view_(&view) {
  changes.for_each([&](const SortedRows::Entry& change) {
    const auto before = [&](SortedKey key) { return view.order().compare(key, change.key) < 0; };
    const Weight position = view.rows().partition_point(before).position;
    const Span old{position, position - std::min<Weight>(change.weight, 0)};
    edits_.push_back({change.key, change.weight, old});
    marked_.push_back(old);
    growth_ += change.weight;
  });
}

void Impact::mark(Span span) {
  span = span.within(view_->all());
  if (span.empty()) return;
  is_total_ = is_total_ || span == view_->all();
  marked_.push_back(span);
}

void Impact::mark_reaching(const std::function<Span(Weight)>& reach) {
  for (std::size_t index = 0; index < edits_.size() && !is_total_; ++index) {
    poll_interrupts();
    // A row that reaches past the neighbouring edit is marked for that one.
    const Span old = edits_[index].old;
    const Weight earlier = count_passing(gap(index).size(), [&](Weight distance) {
      return reach(old.begin - 1 - distance).end >= old.begin;
    });
    const Weight later = count_passing(gap(index + 1).size(), [&](Weight distance) {
      return reach(old.end + distance).begin <= old.end;
    });
    mark({old.begin - earlier, old.end + later});
  }
}

void Impact::mark_near_frames() {
  const Frame& frame = view_->frame();
  const bool excludes_peers =
      frame.exclusion == Frame::Exclusion::group || frame.exclusion == Frame::Exclusion::ties;
  mark_reaching([&](Weight position) {
    Span reach = excludes_peers ? view_->peers(position) : Span{position, position + 1};
    const Span bounds = view_->bounds(position);
    if (frame.start.is_bounded()) reach = reach.stretched_to(bounds.begin);
    if (frame.end.is_bounded()) reach = reach.stretched_to(bounds.end);
    return reach;
  });
}

void Impact::mark_whole_frames() {
  if (!view_->frame().start.is_bounded()) mark({edits_.front().old.begin, view_->size()});
  if (!view_->frame().end.is_bounded()) mark({0, edits_.back().old.end});
  mark_near_frames();
}

Span Impact::gap(std::size_t index) const {
  return {index == 0 ? 0 : edits_[index - 1].old.end,
          index == edits_.size() ? view_->size() : edits_[index].old.begin};
}

void Impact::mark_after_imbalance(const Columns& columns) {
  Balance balance(columns);
  for (std::size_t index = 0; index < edits_.size(); ++index) {
    balance.add(edits_[index]);
    if (!balance.is_even()) mark(gap(index + 1));
  }
}

void Impact::mark_before_imbalance(const Columns& columns) {
  Balance balance(columns);
  for (std::size_t index = edits_.size(); index-- > 0;) {
    balance.add(edits_[index]);
    if (!balance.is_even()) mark(gap(index));
  }
}

bool Impact::is_balanced(const Columns& columns) const {
  Balance balance(columns);
  for (const Edit& edit : edits_) balance.add(edit);
  return balance.is_even();
}

Impact::Spans Impact::spans() {
  std::ranges::sort(marked_, {}, &Span::begin);
  Spans spans;
  for (const Span span : marked_) {
    if (spans.before.empty() || spans.before.back().end < span.begin) spans.before.push_back(span);
    spans.before.back().end = std::max(spans.before.back().end, span.end);
  }
  // Spans that touch have been joined, so each edit lies in exactly one.
  auto edit = edits_.begin();
  Weight shift = 0;
  for (const Span span : spans.before) {
    const Weight begin = span.begin + shift;
    for (; edit != edits_.end() && edit->old.end <= span.end; ++edit) shift += edit->weight;
    spans.after.push_back({begin, span.end + shift});
  }
  return spans;
}

}  // namespace live_views::engine
