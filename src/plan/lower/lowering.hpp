#pragma once

// From the relational plan to operators. Only columns that something needs are read or computed.

#include <deque>

#include "engine/join/arrangement.hpp"
#include "engine/recursion.hpp"
#include "eval/operators/grouping.hpp"
#include "plan/lower/names.hpp"
#include "plan/lower/stream.hpp"
#include "scan/group_probe.hpp"
#include "scan/plan_parts.hpp"

namespace live_views::plan {

class Lowering {
 public:
  explicit Lowering(std::shared_ptr<engine::Context> context) : assembler_(std::move(context)) {}

  scan::PlanParts run(const RelationPtr& root, const Columns& columns);

 private:
  struct Demand {
    /// What its consumers need of a node, and what it needs of its inputs.
    ColumnSet wanted;
    ColumnSet read;
    std::size_t consumers = 0;
  };

  /// The view's own dataflow, or that of a recursive term within it.
  struct Dataflow {
    std::unordered_map<const Relation*, Stream> streams;
    /// The same before their pending work was made an operator, for lookups that repeat it.
    std::unordered_map<const Relation*, Stream> unready_streams;
    Column loop;
    engine::LoopBody body;
    /// The operators of the enclosing dataflow that `body.imports` stand for.
    std::vector<engine::OperatorPtr> imported;
  };

  // lowering.cpp
  void find_demands(const RelationPtr& root, const Columns& columns);
  Stream lower(const RelationPtr& node);
  Stream import(const RelationPtr& node);
  const Demand& demand(const Relation& node) const { return demands_.at(&node); }
  /// An input with nothing pending. If it is to be `stored`, it has only the columns that are read.
  Stream input_of(const Relation& node, std::size_t index, bool stored);
  engine::OperatorPtr one_row();
  Stream build(const op::Unit& unit, const Relation& node);
  Stream build(const op::Clock& clock, const Relation& node);
  Stream build(const op::Table& table, const Relation& node);
  Stream build(const op::Filter& filter, const Relation& node);
  Stream build(const op::Extend& extend, const Relation& node);
  Stream build(const op::Expand& expand, const Relation& node);
  Stream build(const op::Union& all, const Relation& node);
  Stream build(const op::Recursion& recursion, const Relation& node);
  Stream build(const op::WorkingTable& table, const Relation& node);

  // joins.cpp
  Stream build(const op::Join& join, const Relation& node);
  Stream build(const op::Threshold& threshold, const Relation& node);
  engine::ArrangementPtr arrange(const Relation& node, const Stream& side, bool is_left);
  std::string describe(const std::vector<JoinKey>& keys, const std::vector<JoinBound>& bounds,
                       const Expressions& conditions) const;

  // groups.cpp
  Stream build(const op::Aggregate& aggregate, const Relation& node);
  Stream build(const op::SetOperation& set, const Relation& node);
  Stream build(const op::TopK& top, const Relation& node);
  Stream build(const op::Window& window, const Relation& node);
  std::string describe(const Grouping& grouping, const Order& order) const;

  // indexes.cpp. Where a large table lacks the index, these add its command to `detail`.
  /// What `input_of` gives, if that comes straight from a table.
  std::optional<scan::TableRows> table_rows(const Relation& node, std::size_t index, bool stored);
  /// Null unless that side is to be looked up in its table.
  engine::OperatorPtr arrange_table(const Relation& node, const Stream& side, bool is_left,
                                    const engine::IndexSpec& spec, std::string& detail);
  /// These two give the input, or the part of it that can matter.
  engine::OperatorPtr candidates_for_top(const Relation& node, const Stream& input,
                                         std::string& detail);
  engine::OperatorPtr candidates_for_extremes(const Relation& node, const Stream& input,
                                              eval::AggregateSpec& spec, std::string& detail);
  engine::OperatorPtr leading_rows(const Stream& input, scan::GroupProbe probe,
                                   engine::Weight wanted, const std::string& detail);

  Assembler assembler_;
  Names names_;
  scan::PlanParts parts_;
  std::unordered_map<const Relation*, Demand> demands_;
  /// Innermost last.
  std::deque<Dataflow> dataflows_{1};
};

/// These append to `signature`.
engine::GroupKey lower_grouping(const Grouping& grouping, const Layout& layout,
                                std::string& signature);
engine::SortKey lower_order(const Order& order, const Layout& layout, std::string& signature);

Columns columns_of(const Grouping& grouping);
Layout layout_of(const Columns& columns);

}  // namespace live_views::plan
