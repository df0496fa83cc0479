#include "plan/index_arrangement.hpp"

namespace live_views::plan {

IndexArrangement::IndexArrangement(engine::OperatorPtr input, const engine::IndexSpec& spec,
                                   const TableRows& rows, const IndexNeed& need)
    : Arrangement(std::move(input), spec),
      probe_(IndexProbe::make(rows, need)),
      is_plain_lookup_(!probe_->can_fail() && need.finds_one_row()) {
  rows.source->is_probed = true;
}

void IndexArrangement::find(engine::Row row, const engine::Probe& probe, engine::Matches& matches) {
  key_.clear();
  for (const std::size_t column : probe.key) key_.push_back(row[column]);
  if (is_empty() || std::ranges::any_of(key_, &engine::Value::is_null)) return;
  found_.clear();
  probe_->seek(key_);
  while (const std::optional<engine::Row> candidate = probe_->next()) {
    const auto value_of = [&](engine::KeyColumn part) { return (*candidate)[part.column]; };
    if (std::ranges::equal(spec().key, key_, {}, value_of)) found_.append(*candidate, 1);
  }
  found_.consolidate();
  for (const engine::Change change : found_) matches.push_back(change);
}

engine::Weight IndexArrangement::weight_of(engine::Row row) {
  // The row may be one that the last lookup found.
  const engine::OwnedRow kept(row);
  engine::Matches matches;
  find(kept, engine::Probe::from(spec()), matches);
  const auto found = std::ranges::find(matches, kept.row(), &engine::Change::row);
  return found == matches.end() ? 0 : found->weight;
}

void IndexArrangement::step(engine::Delta& output) {
  output.append(input(0).output());
  engine::consolidate_if_mixed(output);
}

}  // namespace live_views::plan
