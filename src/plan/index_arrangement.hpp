#pragma once

#include "engine/join/arrangement.hpp"
#include "plan/index_probe.hpp"

namespace live_views::plan {

/// Looks rows up in the table's own index, under the step's snapshot.
///
/// Rule:  out = in, netted
/// State: none.
/// Cost:  one descent of the index, and a heap page for each row found.
class IndexArrangement final : public engine::Arrangement {
 public:
  /// `input` gives `rows`.
  IndexArrangement(engine::OperatorPtr input, const engine::IndexSpec& spec, const TableRows& rows,
                   const IndexNeed& need);

  std::string name() const override { return "Index Arrangement"; }
  std::string cost() const override { return "logarithmic"; }

  /// No row of the table can fail on its way here, and a lookup finds at most one.
  bool is_plain_lookup() const { return is_plain_lookup_; }

  void find(engine::Row row, const engine::Probe& probe, engine::Matches& matches) override;
  engine::Weight weight_of(engine::Row row) override;
  bool is_empty() const override { return probe_->source().loaded_blocks == 0; }
  bool was_empty() const override { return false; }

 private:
  void step(engine::Delta& output) override;

  std::shared_ptr<IndexProbe> probe_;
  bool is_plain_lookup_;
  std::vector<engine::Value> key_;
  engine::Delta found_;
};

}  // namespace live_views::plan
