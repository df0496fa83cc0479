#include "engine/window/partition.hpp"

namespace live_views::engine {
namespace {

bool contains(Span span, Weight position) { return position >= span.begin && position < span.end; }

}  // namespace

PartitionView::PartitionView(WindowPartition& partition, const RowOrder& order, const Frame& frame)
    : partition_(partition),
      order_(order),
      frame_(frame),
      size_(partition.rows.size()),
      current_(partition.rows),
      start_(edge(frame.start, false)),
      end_(edge(frame.end, true)) {}

PartitionView::Edge PartitionView::edge(const FrameBound& bound, bool is_end) const {
  Value offset;
  if (bound.has_offset()) {
    offset = rows().front().key.row[bound.offset_column];
    const bool counts = frame_.unit != Frame::Unit::range;
    if (offset.is_null() || (counts && offset.integer() < 0)) throw WindowError();
  }
  return {bound, is_end, offset, SortedRows::Reader(rows())};
}

AccumulatorState* PartitionView::total(const Accumulator& accumulator) const {
  const auto found =
      std::ranges::find(partition_.totals, &accumulator, &AccumulatorState::accumulator);
  return found == partition_.totals.end() ? nullptr : &*found;
}

Span PartitionView::peers(Weight position) {
  if (contains(peers_, position)) return peers_;
  const bool is_next_group = position == peers_.end;
  const SortedKey key = current_.at(position).key;
  const Span run = current_.run();
  const bool is_alone = is_next_group && (run.end == size_ ||
                                          order_.compare_keys(key, current_.at(run.end).key) != 0);
  peers_ = is_alone ? run : rows().peers(order_, key);
  if (is_next_group && group_number_) {
    ++*group_number_;
  } else {
    group_number_.reset();
  }
  return peers_;
}

std::int64_t PartitionView::group_number(Weight position) {
  peers(position);
  if (!group_number_) group_number_ = partition_.peer_groups.at_position(position).rank.index;
  return *group_number_;
}

Weight PartitionView::group_start(std::int64_t number) const {
  if (number <= 0) return 0;
  const SortedRows& groups = partition_.peer_groups;
  return number >= groups.end().index ? size_ : groups.at_index(number).rank.position;
}

Span PartitionView::bounds(Weight position) {
  if (contains(bounded_rows_, position)) return bounds_;
  const bool follows = position == bounded_rows_.end && !bounded_rows_.empty();
  bounds_ = {locate(start_, position, follows ? std::optional(bounds_.begin) : std::nullopt),
             locate(end_, position, follows ? std::optional(bounds_.end) : std::nullopt)};
  if (!frame_.start.is_bounded() && !frame_.end.is_bounded()) {
    bounded_rows_ = all();
  } else {
    bounded_rows_ =
        frame_.unit == Frame::Unit::rows ? Span{position, position + 1} : peers(position);
  }
  return bounds_;
}

Weight PartitionView::locate(Edge& edge, Weight position, std::optional<Weight> previous) {
  using Kind = FrameBound::Kind;
  if (!edge.bound.is_bounded()) return edge.is_end ? size_ : 0;
  if (frame_.unit != Frame::Unit::rows && edge.bound.kind == Kind::current) {
    return edge.is_end ? peers(position).end : peers(position).begin;
  }
  if (frame_.unit == Frame::Unit::range) return locate_by_value(edge, position, previous);
  const Weight distance = std::min(edge.offset.integer(), size_);
  const Weight shift = (edge.bound.kind == Kind::preceding ? -distance : distance) +
                       static_cast<Weight>(edge.is_end);
  if (frame_.unit == Frame::Unit::groups) return group_start(group_number(position) + shift);
  return std::clamp<Weight>(position + shift, 0, size_);
}

Weight PartitionView::locate_by_value(Edge& edge, Weight position, std::optional<Weight> previous) {
  const SortColumn& column = order_.key().front();
  const Value base = row(position)[column.column];
  if (base.is_null()) return edge.is_end ? peers(position).end : peers(position).begin;
  const bool subtract = (edge.bound.kind == FrameBound::Kind::preceding) != column.descending;
  const bool less = edge.is_end != column.descending;
  const auto is_before_edge = [&](SortedKey key) {
    const Value value = key.row[column.column];
    if (value.is_null()) return column.nulls_first;
    return edge.bound.in_range(value, base, edge.offset, subtract, less) == edge.is_end;
  };
  if (!previous) return rows().partition_point(is_before_edge).position;
  // A few steps usually reach it. Either way the edge never moves back.
  constexpr int kSteps = 8;
  Weight next = *previous;
  for (int step = 0; step < kSteps; ++step) {
    if (next == size_ || !is_before_edge(edge.reader.at(next).key)) return next;
    next = edge.reader.run().end;
  }
  return std::max(next, rows().partition_point(is_before_edge).position);
}

FramePieces PartitionView::pieces(Weight position) {
  using Exclusion = Frame::Exclusion;
  const Span frame = bounds(position);
  if (frame_.exclusion == Exclusion::nothing) return {frame, Span(), Span()};
  const Span self{position, position + 1};
  const Span excluded = frame_.exclusion == Exclusion::current_row ? self : peers(position);
  return {frame.within({0, excluded.begin}),
          frame_.exclusion == Exclusion::ties ? frame.within(self) : Span(),
          frame.within({excluded.end, size_})};
}

}  // namespace live_views::engine
