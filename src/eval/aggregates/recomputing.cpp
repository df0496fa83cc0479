#include "eval/aggregates/method.hpp"
#include "eval/executor_node.hpp"
#include "eval/type_rules.hpp"
#include "pg/list.hpp"
#include "pg/nodes.hpp"

namespace live_views::eval {
namespace {

using engine::Row;
using engine::RowBuilder;
using engine::Value;
using engine::Weight;

/// Where SQL leaves the order open, rows go by their first argument, which reads well and
/// spreads them over the tree. Containers are left alone, as their contents may have no order.
engine::SortKey natural_order(const Aggref* aggregate) {
  if (aggregate->args == NIL) return {};
  const Node* first = pg::as_node(linitial_node(TargetEntry, aggregate->args)->expr);
  const Oid ordering = pg::call([&] {
    const Oid type = getBaseType(exprType(first));
    const bool is_container = type_is_rowtype(type) || OidIsValid(get_element_type(type));
    return is_container ? InvalidOid : lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr;
  });
  if (!OidIsValid(ordering)) return {};
  return {sort_column(0, ordering, C_COLLATION_OID, false)};
}

engine::SortKey argument_order(const Aggref* aggregate) {
  const List* clauses =
      aggregate->aggdistinct != NIL ? aggregate->aggdistinct : aggregate->aggorder;
  if (clauses == NIL) return natural_order(aggregate);
  engine::SortKey key;
  for (SortGroupClause* clause : pg::Each<SortGroupClause>(clauses)) {
    const auto [column, collation] = pg::call([&] {
      const TargetEntry* entry = get_sortgroupclause_tle(clause, aggregate->args);
      return std::pair(entry->resno - 1, exprCollation(pg::as_node(entry->expr)));
    });
    key.push_back(sort_column(column, clause->sortop, collation, clause->nulls_first));
  }
  return key;
}

Plan* plan_aggregate(const Aggref* original, ExecutorNode::Inputs& inputs) {
  Aggref* aggregate = pg::copy_node(original);
  // The rows are kept in order, so the node need not sort them for ORDER BY.
  const bool presorted = aggregate->aggkind == AGGKIND_NORMAL && aggregate->aggdistinct == NIL;
  if (presorted) aggregate->aggorder = NIL;
  const List* arguments = std::exchange(aggregate->args, NIL);
  for (TargetEntry* entry : pg::Each<TargetEntry>(arguments)) {
    entry->expr = inputs.column(entry->expr);
    if (!presorted || !entry->resjunk) aggregate->args = lappend(aggregate->args, entry);
  }
  const List* direct_arguments = std::exchange(aggregate->aggdirectargs, NIL);
  for (const Expr* argument : pg::Each<Expr>(direct_arguments)) {
    aggregate->aggdirectargs = lappend(aggregate->aggdirectargs, inputs.parameter(argument));
  }
  aggregate->aggfilter = nullptr;
  aggregate->aggno = 0;
  aggregate->aggtransno = 0;
  Agg* node = makeNode(Agg);
  node->aggstrategy = AGG_PLAIN;
  node->aggsplit = AGGSPLIT_SIMPLE;
  node->plan.targetlist = lappend(NIL, makeTargetEntry(&aggregate->xpr, 1, nullptr, false));
  return &node->plan;
}

struct Arguments {
  engine::SortedRows rows;
  /// The direct arguments and the result, while the rows stay the same. It spares computing the
  /// old result again when the group is next touched.
  engine::OwnedRow last;
};

class Recomputed final : public engine::AccumulatorOf<Arguments> {
 public:
  Recomputed(const Aggref* aggregate, const Invocation& call)
      : columns_(call.arguments),
        direct_columns_(call.direct_arguments),
        order_(argument_order(aggregate)),
        result_(pg::call([&] { return Storage::of(call.result_type); })),
        node_([&](ExecutorNode::Inputs& inputs) { return plan_aggregate(aggregate, inputs); }) {}

  void add(void* state, Row row, Weight weight) override {
    of(state).last = {};
    of(state).rows.add(order_, order_.key_of(builder_.project(row, columns_)), weight);
  }

  bool finish(Arguments& arguments, Row label, RowBuilder& out) {
    if (!is_current(arguments.last, label) && !compute(arguments, label)) return false;
    return succeed(out, arguments.last.row()[direct_columns_.size()]);
  }

 private:
  bool is_current(Row last, Row label) const {
    if (last.columns() == 0) return false;
    for (std::size_t index = 0; index < direct_columns_.size(); ++index) {
      if (last[index] != label[direct_columns_[index]]) return false;
    }
    return true;
  }

  bool compute(Arguments& arguments, Row label) {
    std::vector<engine::Change> rows;
    rows.reserve(arguments.rows.end().index);
    arguments.rows.for_each([&](auto& entry) { rows.push_back({entry.key.row, entry.weight}); });
    std::vector<Value> parameters;
    for (const std::size_t column : direct_columns_) parameters.push_back(label[column]);
    builder_.start(direct_columns_.size() + 1);
    builder_.add_columns(label, direct_columns_);
    const bool succeeded = node_.run(rows, parameters, [this](TupleTableSlot* slot) {
      builder_.add(to_value(slot->tts_values[0], slot->tts_isnull[0], result_));
    });
    if (succeeded) arguments.last = engine::OwnedRow(builder_.finish());
    return succeeded;
  }

  engine::Columns columns_;
  engine::Columns direct_columns_;
  engine::RowOrder order_;
  Storage result_;
  ExecutorNode node_;
  RowBuilder builder_;
};

}  // namespace

Method recomputing_method(const Aggref* aggregate, const Invocation& call) {
  const auto recomputed = std::make_shared<Recomputed>(aggregate, call);
  const auto finish = [recomputed](void* state, Row label, RowBuilder& out) {
    return recomputed->finish(Recomputed::of(state), label, out);
  };
  return {{}, {recomputed, finish}, Cost::linear};
}

}  // namespace live_views::eval
