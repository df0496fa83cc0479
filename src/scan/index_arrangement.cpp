#include "scan/index_arrangement.hpp"

namespace live_views::scan {

IndexArrangement::IndexArrangement(engine::OperatorPtr input, const engine::IndexSpec& spec,
                                   const TableRows& rows, const IndexNeed& need)
    : Arrangement(std::move(input), spec),
      probe_(IndexProbe::make(rows, need)),
      is_plain_lookup_(!probe_->can_fail() && need.finds_one_row()) {
  rows.source->is_probed = true;
  probe_->on_close = [this] { forget_lookups(); };
}

void IndexArrangement::forget_lookups() {
  lookups_ = Lookups();
  lookup_bytes_ = 0;
}

const engine::Delta& IndexArrangement::rows_with(engine::Row key) {
  constexpr std::size_t kMostBytes = std::size_t{2} << 20;
  const BlockNumber blocks = probe_->source().loaded_blocks;
  if (std::exchange(lookup_blocks_, blocks) != blocks || lookup_bytes_ > kMostBytes) {
    forget_lookups();
  }
  Lookup& lookup = lookups_[key.hash()];
  if (!lookup.key.empty() && (*lookup.key.begin()).row == key) return lookup.rows;
  lookup = {};
  key_.clear();
  for (std::size_t part = 0; part < key.columns(); ++part) key_.push_back(key[part]);
  probe_->seek(key_);
  while (const std::optional<engine::Row> candidate = probe_->next()) {
    const auto value_of = [&](engine::KeyColumn part) { return (*candidate)[part.column]; };
    if (std::ranges::equal(spec().key, key_, {}, value_of)) lookup.rows.append(*candidate, 1);
  }
  lookup.rows.consolidate();
  lookup.key.append(key, 1);
  lookup_bytes_ += sizeof(Lookup) + lookup.key.bytes() + lookup.rows.bytes();
  return lookup.rows;
}

void IndexArrangement::find(engine::Row row, const engine::Probe& probe, engine::Matches& matches) {
  const auto is_null = [&](std::size_t column) { return row[column].is_null(); };
  if (is_empty() || std::ranges::any_of(probe.key, is_null)) return;
  for (const engine::Change change : rows_with(builder_.project(row, probe.key))) {
    matches.push_back(change);
  }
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

}  // namespace live_views::scan
