// Where a table's own index stands in for an operator's copy of its rows.

#include <numeric>

#include "engine/union.hpp"
#include "eval/type_rules.hpp"
#include "plan/lower/lowering.hpp"
#include "plan/rewrite/failures.hpp"
#include "scan/index_arrangement.hpp"
#include "scan/indexed_extreme.hpp"
#include "scan/leading_rows.hpp"

namespace live_views::plan {
namespace {

/// Whether to use the index. If not, the source notes when to think again, and `detail` gets the
/// command that makes the index if only that is lacking.
bool decide(const scan::TableRows& rows, const scan::IndexNeed& need, double growth,
            std::string& detail) {
  if (growth <= 1 && need.is_met()) return true;
  rows.source->index_candidates.push_back(scan::IndexCandidate::after(need, growth));
  const std::string command = growth <= 1 ? need.command() : "";
  const std::string advice = "; freed by " + command;
  if (!command.empty() && detail.find(advice) == std::string::npos) detail += advice;
  return false;
}

/// A search in the order of one column within each group, for an operator that keeps `kept` rows
/// of each if it has the index. If not, it keeps all rows, or with `only_values` all values.
struct OrderedSearch {
  const scan::TableRows& rows;
  const Layout& layout;
  const Grouping& grouping;
  SortBy order;
  double kept;
  bool only_values;

  std::optional<scan::IndexNeed> need() const {
    scan::IndexNeed need{rows.source->relation()};
    for (const auto& [column, equality, collation] : grouping) {
      const std::optional<AttrNumber> own = rows.table_column(layout.at(column));
      if (!own) return std::nullopt;
      const bool is_exact =
          !OidIsValid(equality) || eval::equality_is_identity(equality, collation);
      need.equal.push_back({*own, is_exact ? InvalidOid : equality, collation});
    }
    const std::optional<AttrNumber> own = rows.table_column(layout.at(order.column));
    if (!own) return std::nullopt;
    need.ordered = {*own, order.ordering, order.collation};
    return need;
  }

  /// Nothing if a search would pass over too many rows, as where a filter rejects most.
  std::optional<double> growth(const scan::IndexNeed& need) const {
    constexpr double kMostRowsForOne = 1000;
    constexpr double kGroupsAssumed = 200;
    constexpr double kLeastSaving = 4;
    if (scan::IndexProbe::was_given_up(need)) return std::nullopt;
    if (rows.count * kMostRowsForOne < scan::estimated_rows(need.table)) return std::nullopt;
    double groups = 1;
    for (const scan::IndexNeed::Part& part : need.equal) {
      groups *= scan::estimated_values(need.table, part.column, kGroupsAssumed);
    }
    const double values =
        scan::estimated_values(need.table, need.ordered.value().column, rows.count);
    const double copied = only_values ? std::min(rows.count, groups * values) : rows.count;
    return std::max(scan::growth_until_large(copied, only_values ? 0 : layout.width),
                    kLeastSaving * kept * groups / std::max(copied, 1.0));
  }

  std::optional<scan::GroupProbe> probe(std::string& detail) const {
    const std::optional<scan::IndexNeed> needed = need();
    const std::optional<double> factor = needed ? growth(*needed) : std::nullopt;
    if (!factor || !decide(rows, *needed, *factor, detail)) return std::nullopt;
    std::string signature;
    return scan::GroupProbe(rows, *needed, lower_grouping(grouping, layout, signature),
                            lower_order({order}, layout, signature).front());
  }
};

Oid equality_of(const SortBy& order) {
  return pg::call([&] { return get_equality_op_for_ordering_op(order.ordering, nullptr); });
}

bool ties_differ(const SortBy& order) {
  return !eval::equality_is_identity(equality_of(order), order.collation);
}

/// The order of which the call gives the first value, if it is a min or max of a column.
std::optional<SortBy> extreme_order(const op::Call& call) {
  const auto* function = NODE_AS(Aggref, call.function);
  const Oid ordering = eval::extreme_ordering(function);
  if (!OidIsValid(ordering) || function->aggfilter != nullptr) return std::nullopt;
  const std::optional<Column> column = as_column(linitial_node(TargetEntry, function->args)->expr);
  return column ? std::optional(SortBy{*column, ordering, function->inputcollid}) : std::nullopt;
}

}  // namespace

std::optional<scan::TableRows> Lowering::table_rows(const Relation& node, std::size_t index,
                                                    bool stored) {
  const RelationPtr& input = node.inputs[index];
  const Relation* base = input.get();
  while (base->as<op::Filter>() != nullptr || base->as<op::Extend>() != nullptr) {
    base = base->inputs[0].get();
  }
  const auto* table = base->as<op::Table>();
  if (table == nullptr || table->is_partitioned || dataflows_.size() > 1) {
    return std::nullopt;
  }
  Stream stream = lower(input);
  ColumnSet kept = intersection(demand(node).read, input->columns);
  const auto& unready = dataflows_.back().unready_streams;
  if (const auto found = unready.find(input.get()); found != unready.end()) {
    stream = found->second;
    if (!stored) kept = demand(*input).wanted;
  }
  const auto source = std::ranges::find(parts_.tables, stream.source.get(),
                                        [](const auto& each) { return each.get(); });
  if (source == parts_.tables.end()) return std::nullopt;
  scan::TableRows rows{
      *source, stream.pending, engine::Columns(stream.layout.width), table->rows,
      !std::ranges::all_of(stream.pending, cannot_fail, &eval::Instruction::expression)};
  std::iota(rows.columns.begin(), rows.columns.end(), 0);
  if (stored || !stream.pending.empty()) rows.columns = Layout().take(stream.layout, kept);
  return rows;
}

engine::OperatorPtr Lowering::arrange_table(const Relation& node, const Stream& side, bool is_left,
                                            const engine::IndexSpec& spec, std::string& detail) {
  if (spec.key.empty() || !spec.bounds.empty()) return nullptr;
  const std::optional<scan::TableRows> rows = table_rows(node, is_left ? 0 : 1, true);
  if (!rows) return nullptr;
  scan::IndexNeed need{rows->source->relation()};
  for (const engine::KeyColumn& part : spec.key) {
    const std::optional<AttrNumber> column = rows->table_column(part.column);
    if (part.matches_null || !column) return nullptr;
    need.equal.push_back({*column});
  }
  if (!decide(*rows, need, scan::growth_until_large(rows->count, side.layout.width), detail)) {
    return nullptr;
  }
  return std::make_shared<scan::IndexArrangement>(side.source, spec, *rows, need);
}

engine::OperatorPtr Lowering::leading_rows(const Stream& input, scan::GroupProbe probe,
                                           engine::Weight wanted, const std::string& detail) {
  const engine::OperatorPtr start = probe.group().empty() ? one_row() : nullptr;
  return assembler_.add(
      std::make_shared<scan::LeadingRows>(input.source, start, std::move(probe), wanted), "",
      detail, true);
}

engine::OperatorPtr Lowering::candidates_for_top(const Relation& node, const Stream& input,
                                                 std::string& detail) {
  constexpr std::int64_t kMostRows = std::int64_t{1} << 40;
  const op::TopK& top = *node.as<op::TopK>();
  const std::int64_t limit = as_integer(top.limit).value_or(kMostRows);
  const std::int64_t offset =
      top.offset == nullptr ? 0 : as_integer(top.offset).value_or(kMostRows);
  const std::optional<scan::TableRows> rows = table_rows(node, 0, true);
  if (!rows || top.order.empty() || std::max(limit, offset) >= kMostRows) return input.source;
  const SortBy& first = top.order.front();
  if (!top.ties.empty()) {
    const SortBy& tie = top.ties.front();
    if (!decides({{tie.column, equality_of(tie), tie.collation}}, first)) return input.source;
  }
  const engine::Weight wanted = std::max<std::int64_t>(offset + limit, 1);
  // Up to twice as many are kept, here and in the top-k.
  const double kept = 4 * static_cast<double>(wanted);
  auto probe = OrderedSearch{*rows, input.layout, top.group, first, kept, false}.probe(detail);
  if (!probe) return input.source;
  return leading_rows(input, *std::move(probe), wanted, describe(top.group, {first}));
}

engine::OperatorPtr Lowering::candidates_for_extremes(const Relation& node, const Stream& input,
                                                      eval::AggregateSpec& spec,
                                                      std::string& detail) {
  const op::Aggregate& aggregate = *node.as<op::Aggregate>();
  const std::optional<scan::TableRows> rows = table_rows(node, 0, false);
  if (!rows) return input.source;
  struct Extreme {
    eval::AggregateCall& call;
    SortBy order;
    scan::GroupProbe probe;
  };
  std::vector<Extreme> extremes;
  auto lowered = spec.calls.begin();
  for (const op::Call& call : aggregate.calls) {
    if (!demand(node).wanted.contains(call.result)) continue;
    eval::AggregateCall& own = *lowered++;
    const std::optional<SortBy> order = extreme_order(call);
    if (!order) continue;
    auto probe = OrderedSearch{*rows, input.layout, aggregate.key, *order, 1, true}.probe(detail);
    if (probe) extremes.push_back({own, *order, *std::move(probe)});
  }
  if (extremes.empty()) return input.source;
  if (!aggregate.key.empty() || extremes.size() < spec.calls.size()) {
    for (Extreme& extreme : extremes)
      extreme.call.given =
          scan::indexed_extreme(std::move(extreme.probe), ties_differ(extreme.order));
    detail += "; extremes from an index";
    return input.source;
  }
  // Nothing else is asked of the rows, so the first of each order will do, and no load is needed.
  std::vector<engine::OperatorPtr> parts;
  parts.reserve(extremes.size());
  for (Extreme& extreme : extremes) {
    parts.push_back(
        leading_rows(input, std::move(extreme.probe), 1, describe({}, {extreme.order})));
  }
  if (parts.size() == 1) return parts.front();
  engine::Columns all(input.layout.width);
  std::iota(all.begin(), all.end(), 0);
  return assembler_.add(std::make_shared<engine::Union>(parts, std::vector(parts.size(), all)), "",
                        "", false);
}

}  // namespace live_views::plan
