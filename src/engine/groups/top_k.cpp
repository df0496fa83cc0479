#include "engine/groups/top_k.hpp"

namespace live_views::engine {
namespace {

std::optional<std::int64_t> value_of(const TopK::Bound& bound, Row row) {
  if (!bound.column) return bound.constant;
  const Value value = row[*bound.column];
  return value.is_null() ? std::nullopt : std::optional(value.integer());
}

/// Emits the rows of `span` that are not in `except`.
void emit_outside(const SortedRows& rows, Span span, Span except, Weight sign, Delta& output) {
  SortedRows::Reader(rows).for_each_outside(
      span, except, [&](Row row, Weight copies) { output.append(row, sign * copies); });
}

}  // namespace

bool TopK::update(TopKGroup& group, SortedRows changes, bool /*had_failed*/, Delta& output) {
  if (group.rows.empty()) {
    group.rows = std::move(changes);
  } else {
    changes.for_each([&](const SortedRows::Entry& change) { apply(group, change, output); });
  }
  const std::optional<Span> bounds = wanted(group.rows);
  const Span shown = bounds.value_or(Span());
  emit_outside(group.rows, group.shown, shown, -1, output);
  const bool may_cancel = !output.empty();
  emit_outside(group.rows, shown, group.shown, 1, output);
  group.shown = shown;
  if (may_cancel) output.consolidate();
  return bounds.has_value();
}

void TopK::apply(TopKGroup& group, const SortedRows::Entry& change, Delta& output) const {
  const auto before = [&](SortedKey other) { return order().compare(other, change.key) < 0; };
  const Weight position = group.rows.partition_point(before).position;
  if (group.rows.add(order(), change.key, change.weight) < 0) {
    throw std::logic_error("a group lost a row that it did not have");
  }
  Span& shown = group.shown;
  if (change.weight < 0) {
    const Span removed{position, position - change.weight};
    output.append(change.key.row, -removed.within(shown).size());
    shown = {shown.begin - removed.within({0, shown.begin}).size(),
             shown.end - removed.within({0, shown.end}).size()};
  } else if (position <= shown.begin) {
    shown = {shown.begin + change.weight, shown.end + change.weight};
  } else if (position < shown.end) {
    output.append(change.key.row, change.weight);
    shown.end += change.weight;
  }
}

std::optional<Span> TopK::wanted(const SortedRows& rows) const {
  if (rows.empty()) return Span();
  const Row any = rows.front().key.row;
  const Weight size = rows.size();
  const std::int64_t offset = value_of(plan_.offset, any).value_or(0);
  const std::int64_t limit = value_of(plan_.limit, any).value_or(size);
  if (offset < 0 || limit < 0) return std::nullopt;
  Span span{std::min(offset, size), size};
  span.end = span.begin + std::min(limit, span.size());
  if (!plan_.ties.empty() && !span.empty()) {
    const SortedKey last = rows.at_position(span.end - 1).entry.key;
    const auto is_shown = [&](SortedKey other) {
      return order().compare(other, last) <= 0 ||
             compare_rows(plan_.ties, other.row, last.row) == 0;
    };
    span.end = rows.partition_point(is_shown).position;
  }
  return span;
}

}  // namespace live_views::engine
