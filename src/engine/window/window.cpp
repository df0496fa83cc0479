#include "engine/window/window.hpp"

namespace live_views::engine {
namespace {

/// Marking rows for one change takes about as long as evaluating this many.
constexpr Weight kRowsPerChange = 16;
/// Smaller partitions are quick to sum up again.
constexpr Weight kRowsWorthTotals = 64;

RowOrder order_of_keys(SortKey key) {
  for (std::size_t index = 0; index < key.size(); ++index) key[index].column = index;
  return RowOrder(std::move(key), RowOrder::Peers::merged);
}

}  // namespace

Window::Window(OperatorPtr input, Plan plan)
    : Partitioned(std::move(input), plan.partition, plan.order),
      plan_(std::move(plan)),
      width_(plan_.carried.size()),
      peer_order_(order_of_keys(plan_.order)) {
  for (const SortColumn& part : plan_.order) order_columns_.push_back(part.column);
  for (auto& [frame, functions] : plan_.clauses) {
    width_ += functions.size();
    counts_peer_groups_ = counts_peer_groups_ || frame.unit == Frame::Unit::groups ||
                          std::ranges::any_of(functions, &WindowFunction::counts_peer_groups);
    is_monotonic_ = is_monotonic_ && frame.is_monotonic;
    // With no order, all rows are peers.
    if (plan_.order.empty() && frame.unit == Frame::Unit::range) frame.start = frame.end = {};
  }
}

std::vector<PartitionView> Window::views_of(WindowPartition& partition) const {
  std::vector<PartitionView> views;
  views.reserve(plan_.clauses.size());
  for (const Clause& clause : plan_.clauses) views.emplace_back(partition, order(), clause.frame);
  return views;
}

void Window::for_each_function(std::vector<PartitionView>& views, auto visit) const {
  for (std::size_t index = 0; index < views.size(); ++index) {
    for (const auto& function : plan_.clauses[index].functions) visit(*function, views[index]);
  }
}

bool Window::update(WindowPartition& partition, SortedRows changes, bool had_failed,
                    Delta& output) {
  const bool has_output = !had_failed && !partition.rows.empty();
  if (has_output && update_marked(partition, changes, output)) {
    keep_totals(partition);
    output.consolidate();
    return true;
  }
  if (has_output && !emit_all(partition, -1, output)) {
    throw std::runtime_error("a window function failed on rows that it had accepted");
  }
  if (partition.rows.empty()) {
    count_peers(partition, changes, 1);
    partition.rows = std::move(changes);
  } else {
    apply(partition, changes, 1);
  }
  keep_totals(partition);
  const bool succeeded = emit_all(partition, 1, output);
  if (has_output) output.consolidate();
  return succeeded;
}

/// Does nothing and returns false if the whole partition had better be evaluated. That includes
/// any error, since all its rows must then be retracted.
bool Window::update_marked(WindowPartition& partition, const SortedRows& changes, Delta& output) {
  Weight changed = 0;
  changes.for_each([&](const SortedRows::Entry& change) { changed += std::abs(change.weight); });
  if (changed * kRowsPerChange > partition.rows.size() || !is_monotonic_) return false;
  bool applied = false;
  try {
    std::vector<PartitionView> views = views_of(partition);
    Impact impact(views.front(), changes);
    for_each_function(views, [&](WindowFunction& function, PartitionView& view) {
      impact.look_through(view);
      if (!impact.is_total()) function.mark(impact);
    });
    const Impact::Spans spans = impact.spans();
    emit(partition, spans.before, -1, output);
    apply(partition, changes, 1);
    applied = true;
    emit(partition, spans.after, 1, output);
    return true;
  } catch (const WindowError&) {
    output.clear();
    partition.totals.clear();
    if (applied) apply(partition, changes, -1);
    return false;
  }
}

/// Appends nothing if it fails.
bool Window::emit_all(WindowPartition& partition, Weight sign, Delta& output) {
  if (partition.rows.empty()) return true;
  const std::size_t kept = output.size();
  try {
    emit(partition, std::array{Span{0, partition.rows.size()}}, sign, output);
    return true;
  } catch (const WindowError&) {
    partition.totals.clear();
    Delta earlier;
    for (auto next = output.begin(); earlier.size() < kept; ++next) {
      earlier.append((*next).row, (*next).weight);
    }
    output = std::move(earlier);
    return false;
  }
}

void Window::emit(WindowPartition& partition, std::span<const Span> spans, Weight sign,
                  Delta& output) {
  std::vector<PartitionView> views = views_of(partition);
  const Span wanted{0, cut(views.front())};
  for_each_function(views, [](auto& function, auto& view) { function.start_pass(view); });
  for (Span span : spans) {
    span = span.within(wanted);
    if (span.empty()) continue;
    for_each_function(views, [&](auto& function, auto& view) { function.start_span(view, span); });
    for (Weight position = span.begin; position < span.end; ++position) {
      builder_.start(width_);
      builder_.add_columns(views.front().row(position), plan_.carried);
      for_each_function(views, [&](auto& function, auto& view) {
        function.add_result(view, position, builder_);
      });
      output.append(builder_.finish(), sign);
    }
  }
  for_each_function(views, [](auto& function, auto& view) { function.finish_pass(view); });
}

Weight Window::cut(PartitionView& view) const {
  if (!plan_.limit || plan_.limit->most >= view.size()) return view.size();
  const auto [ranking, most] = *plan_.limit;
  if (most <= 0) return 0;
  if (ranking == Ranking::dense_rank) return view.group_start(most);
  return ranking == Ranking::rank ? view.peers(most - 1).end : most;
}

void Window::apply(WindowPartition& partition, const SortedRows& changes, Weight sign) {
  changes.for_each([&](const SortedRows::Entry& change) {
    if (partition.rows.add(order(), change.key, sign * change.weight) < 0) {
      throw std::logic_error("a partition lost a row that it did not have");
    }
    for (AccumulatorState& total : partition.totals)
      total.add(change.key.row, sign * change.weight);
  });
  count_peers(partition, changes, sign);
}

void Window::count_peers(WindowPartition& partition, const SortedRows& changes, Weight sign) {
  if (!counts_peer_groups_) return;
  changes.for_each([&](const SortedRows::Entry& change) {
    const SortedKey key{change.key.prefix, builder_.project(change.key.row, order_columns_)};
    partition.peer_groups.add(peer_order_, key, sign * change.weight);
  });
}

void Window::keep_totals(WindowPartition& partition) const {
  if (!partition.totals.empty() || partition.rows.size() < kRowsWorthTotals) return;
  for (const auto& [frame, functions] : plan_.clauses) {
    for (const WindowFunctionPtr& function : functions) {
      const AccumulatorPtr accumulator = function->total(frame);
      if (accumulator == nullptr) continue;
      AccumulatorState& total = partition.totals.emplace_back(accumulator);
      partition.rows.for_each([&](auto& entry) { total.add(entry.key.row, entry.weight); });
    }
  }
}

}  // namespace live_views::engine
