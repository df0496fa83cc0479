#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "engine/join/arrangement.hpp"
#include "scan/index_probe.hpp"

namespace live_views::scan {

/// Looks rows up in the table's own index, under the step's snapshot.
///
/// Rule:  out = in, netted
/// State: none. Within a step it remembers some lookups, since changed rows often share keys.
/// Cost:  one descent of the index, and a heap page for each row found.
class IndexArrangement final : public engine::Arrangement {
 public:
  /// `input` gives `rows`.
  IndexArrangement(engine::OperatorPtr input, const engine::IndexSpec& spec, const TableRows& rows,
                   const IndexNeed& need);

  std::string name() const override { return "Index Arrangement"; }
  std::string cost() const override { return "logarithmic"; }

  Role role() const override { return is_plain_lookup_ ? Role::unique_lookup : Role::lookup; }

  void find(engine::Row row, const engine::Probe& probe, engine::Matches& matches) override;
  engine::Weight weight_of(engine::Row row) override;
  bool is_empty() const override { return probe_->source().loaded_blocks == 0; }
  bool was_empty() const override { return false; }

 private:
  struct Lookup {
    /// One row.
    engine::Delta key;
    engine::Delta rows;
  };
  /// By the hash of the key.
  using Lookups = boost::unordered_flat_map<
      engine::Word, Lookup, boost::hash<engine::Word>, std::equal_to<>,
      engine::Allocator<std::pair<const engine::Word, Lookup>, engine::Pool::scratch>>;

  void step(engine::Delta& output) override;
  /// Valid until the next call.
  const engine::Delta& rows_with(engine::Row key);
  void forget_lookups();

  std::shared_ptr<IndexProbe> probe_;
  bool is_plain_lookup_;
  std::vector<engine::Value> key_;
  engine::RowBuilder builder_;
  Lookups lookups_;
  std::size_t lookup_bytes_ = 0;
  /// How far the table was loaded when they were made.
  BlockNumber lookup_blocks_ = 0;
};

}  // namespace live_views::scan
