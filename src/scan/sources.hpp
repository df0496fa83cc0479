#pragma once

// Where rows enter a view's operators.

#include <string>
#include <vector>

#include "engine/operator.hpp"
#include "eval/relation_rows.hpp"
#include "scan/index_need.hpp"

namespace live_views::scan {

class IndexProbe;

/// The listed columns, which may include tableoid, of one heap without its children, or of the
/// partitions of a partitioned table.
class TableSource final : public engine::Source {
 public:
  TableSource(Oid relation, std::vector<AttrNumber> columns, eval::Prefixes prefixes)
      : relation_(relation), columns_(std::move(columns)), prefixes_(std::move(prefixes)) {}
  std::string name() const override { return "Table"; }
  Role role() const override { return Role::stateless; }

  Oid relation() const { return relation_; }
  const std::vector<AttrNumber>& columns() const { return columns_; }
  const eval::Prefixes& prefixes() const { return prefixes_; }

  /// The partitions that the planner has kept. Empty if that is all of them.
  std::vector<Oid> partitions;
  /// The lookups that operators make in its indexes, and those that they could.
  std::vector<std::weak_ptr<IndexProbe>> probes;
  std::vector<IndexCandidate> index_candidates;
  /// A join looks its rows up in any round, so all changes of a step must come in the first.
  bool is_probed = false;
  /// If it has probes: the rows of the blocks before this one have come, and no others.
  BlockNumber loaded_blocks = 0;

 private:
  Oid relation_;
  std::vector<AttrNumber> columns_;
  eval::Prefixes prefixes_;
};

/// The listed columns of a foreign table, which has to be polled.
class ForeignSource final : public engine::Source {
 public:
  /// `conditions` is a list of expressions on range table entry 1, as text.
  ForeignSource(Oid relation, std::vector<AttrNumber> columns, std::string conditions)
      : relation_(relation), columns_(std::move(columns)), conditions_(std::move(conditions)) {}
  std::string name() const override { return "Foreign Table"; }
  std::string cost() const override { return "a poll"; }

  Oid relation() const { return relation_; }
  /// Selects its rows. The caller has locked the table. May raise.
  Query* query() const;

 private:
  Oid relation_;
  std::vector<AttrNumber> columns_;
  std::string conditions_;
};

/// One row of one timestamptz, which stands for now(). Its value never goes back.
class ClockSource final : public engine::Source {
 public:
  std::string name() const override { return "Clock"; }
};

/// The columns of the same names in another member of a partitioned table. May raise.
AttrNumber matching_column(Oid relation, AttrNumber column, Oid other);

}  // namespace live_views::scan
