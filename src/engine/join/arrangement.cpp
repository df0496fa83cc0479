#include "engine/join/arrangement.hpp"

namespace live_views::engine {

void MemoryArrangement::step(Delta& output) {
  was_empty_ = index_->empty();
  output.append(input(0).output());
  // An update of columns that were projected away stops here, before a join multiplies it.
  consolidate_if_mixed(output);
  const Columns key = spec().key_columns();
  for_each_prepared(
      output, [&](std::span<const Row> rows) { index_->prefetch(rows, key); },
      [&](Change change) { index_->add(change.row, change.weight); });
}

void PassingArrangement::step(Delta& output) {
  output.append(input(0).output());
  first_rows_ = ++rounds_ == 1 ? make_index(spec()) : nullptr;
  if (first_rows_ == nullptr) return;
  for (const auto [row, weight] : output) first_rows_->add(row, weight);
}

const RowIndex& PassingArrangement::first_rows() const {
  if (first_rows_ == nullptr)
    throw std::logic_error("constant rows came after those that they are joined to");
  return *first_rows_;
}

void PassingArrangement::find(Row row, const Probe& probe, Matches& matches) {
  if (!is_empty()) first_rows().find(row, probe, matches);
}

Weight PassingArrangement::weight_of(Row row) {
  return is_empty() ? 0 : first_rows().weight_of(row);
}

}  // namespace live_views::engine
