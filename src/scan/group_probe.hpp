#pragma once

#include "engine/keys.hpp"
#include "scan/index_probe.hpp"

namespace live_views::scan {

/// Reads the rows of one group from the table's index, in the order of one column.
///
/// The index shows the table as of the step's snapshot. An operator's input adds up to the same
/// rows only when it settles, so that is the only time to read.
class GroupProbe {
 public:
  GroupProbe(const TableRows& rows, const IndexNeed& need, engine::GroupKey group,
             engine::SortColumn order)
      : probe_(IndexProbe::make(rows, need)), group_(std::move(group)), order_(std::move(order)) {}

  const engine::GroupKey& group() const { return group_; }
  const engine::SortColumn& order() const { return order_; }
  void expect(std::int64_t wanted) { probe_->expect(wanted); }
  bool can_fail() const { return probe_->can_fail(); }

  /// `label` begins with the group's key. It and the range's start must outlive the search.
  void seek(engine::Row label, IndexProbe::Range range) {
    key_.clear();
    for (std::size_t part = 0; part < group_.size(); ++part) key_.push_back(label[part]);
    probe_->seek(key_, range);
  }

  /// Valid until the next call.
  std::optional<engine::Row> next() {
    std::optional<engine::Row> row;
    const auto agrees = [&](const engine::GroupColumn& part, engine::Value value) {
      return part.equal((*row)[part.column], value);
    };
    do {
      row = probe_->next();
    } while (row && !std::ranges::equal(group_, key_, agrees));
    return row;
  }

 private:
  std::shared_ptr<IndexProbe> probe_;
  engine::GroupKey group_;
  engine::SortColumn order_;
  std::vector<engine::Value> key_;
};

}  // namespace live_views::scan
