#include "engine/window/window.hpp"
#include "eval/aggregates/method.hpp"
#include "eval/executor_node.hpp"
#include "eval/operators/grouping.hpp"
#include "pg/list.hpp"
#include "pg/nodes.hpp"

namespace live_views::eval {
namespace {

using engine::Frame;
using engine::FrameBound;
using engine::Ranking;
using engine::Value;
using engine::WindowFunctionPtr;

/// A btree family's in_range function.
class InRange {
 public:
  InRange(Oid function, Oid collation) : collation_(collation) {
    pg::call([&] { fmgr_info_cxt(function, &function_, memory_.get()); });
  }

  bool test(Value value, Value base, Value offset, bool subtract, bool less) {
    bool passes = false;
    const bool succeeded = attempt([&] {
      MemoryContextReset(result_memory());
      MemoryContext caller = MemoryContextSwitchTo(result_memory());
      passes = DatumGetBool(FunctionCall5Coll(&function_, collation_, to_datum(value),
                                              to_datum(base), to_datum(offset),
                                              BoolGetDatum(subtract), BoolGetDatum(less)));
      MemoryContextSwitchTo(caller);
    });
    if (!succeeded) throw engine::WindowError();
    return passes;
  }

 private:
  pg::OwnedMemory memory_;
  FmgrInfo function_{};
  Oid collation_;
};

/// Adding months can swap two times of day at the end of a month, and so can adding days where
/// the clocks change.
bool keeps_order(Oid in_range, const Node* offset) {
  const bool has_zone = in_range == F_IN_RANGE_TIMESTAMPTZ_TIMESTAMPTZ_INTERVAL_BOOL_BOOL;
  if (!has_zone && in_range != F_IN_RANGE_TIMESTAMP_TIMESTAMP_INTERVAL_BOOL_BOOL) return true;
  const auto* constant = NODE_AS(Const, offset);
  if (constant == nullptr || constant->constisnull) return false;
  const Interval* interval = DatumGetIntervalP(constant->constvalue);
  long utc_offset = 0;  // NOLINT(google-runtime-int)
  return interval->month == 0 &&
         (interval->day == 0 || !has_zone || pg_get_timezone_offset(session_timezone, &utc_offset));
}

FrameBound bound_of(const WindowClauseSpec& spec, bool is_end) {
  const WindowAgg& node = *spec.node;
  // Each option of the end is the bit above that of the start.
  const int options = is_end ? node.frameOptions >> 1 : node.frameOptions;
  static_assert(FRAMEOPTION_END_CURRENT_ROW >> 1 == FRAMEOPTION_START_CURRENT_ROW &&
                FRAMEOPTION_END_OFFSET_PRECEDING >> 1 == FRAMEOPTION_START_OFFSET_PRECEDING &&
                FRAMEOPTION_END_OFFSET_FOLLOWING >> 1 == FRAMEOPTION_START_OFFSET_FOLLOWING);
  if ((options & FRAMEOPTION_START_CURRENT_ROW) != 0) return {FrameBound::Kind::current};
  if ((options & FRAMEOPTION_START_OFFSET) == 0) return {};
  const bool preceding = (options & FRAMEOPTION_START_OFFSET_PRECEDING) != 0;
  FrameBound bound{preceding ? FrameBound::Kind::preceding : FrameBound::Kind::following,
                   (is_end ? spec.end_offset : spec.start_offset).value()};
  if (const Oid function = is_end ? node.endInRangeFunc : node.startInRangeFunc;
      OidIsValid(function)) {
    bound.in_range =
        std::bind_front(&InRange::test, std::make_shared<InRange>(function, node.inRangeColl));
  }
  return bound;
}

Frame frame_of(const WindowClauseSpec& spec) {
  const WindowAgg& node = *spec.node;
  const auto has = [&](int option) { return (node.frameOptions & option) != 0; };
  Frame frame{Frame::Unit::range, bound_of(spec, false), bound_of(spec, true)};
  if (has(FRAMEOPTION_ROWS)) frame.unit = Frame::Unit::rows;
  if (has(FRAMEOPTION_GROUPS)) frame.unit = Frame::Unit::groups;
  if (has(FRAMEOPTION_EXCLUDE_CURRENT_ROW)) frame.exclusion = Frame::Exclusion::current_row;
  if (has(FRAMEOPTION_EXCLUDE_GROUP)) frame.exclusion = Frame::Exclusion::group;
  if (has(FRAMEOPTION_EXCLUDE_TIES)) frame.exclusion = Frame::Exclusion::ties;
  frame.is_monotonic = keeps_order(node.startInRangeFunc, node.startOffset) &&
                       keeps_order(node.endInRangeFunc, node.endOffset);
  return frame;
}

engine::Columns columns_read(const WindowCall& call) {
  engine::Columns columns = call.arguments;
  if (call.filter) columns.push_back(*call.filter);
  return columns;
}

/// A WindowAgg for one call over one partition. Its input is the order, arguments and filter.
Plan* plan_window(const WindowAgg* original, const WindowFunc* called, bool has_filter,
                  ExecutorNode::Inputs& inputs) {
  WindowAgg bare = *original;
  bare.plan = {};
  bare.plan.type = T_WindowAgg;
  bare.partNumCols = 0;
  bare.runCondition = bare.runConditionOrig = NIL;
  bare.topWindow = true;
  WindowAgg* node = pg::copy_node(&bare);
  for (int index = 0; index < node->ordNumCols; ++index) {
    Oid type = InvalidOid;
    op_input_types(node->ordOperators[index], &type, &type);
    inputs.column(type, -1, node->ordCollations[index]);
    node->ordColIdx[index] = static_cast<AttrNumber>(index + 1);
  }
  for (Node** offset : {&node->startOffset, &node->endOffset}) {
    if (*offset != nullptr) *offset = pg::as_node(inputs.parameter(*offset));
  }
  WindowFunc* function = pg::copy_node(called);
  function->winref = node->winref;
  function->args = NIL;
  for (Expr* argument : pg::Each<Expr>(called->args)) {
    Expr* column = inputs.column(argument);
    // A function may ask whether its argument is constant.
    function->args =
        lappend(function->args, IsA(argument, Const) ? pg::copy_node(argument) : column);
  }
  function->aggfilter = has_filter ? inputs.column(BOOLOID, -1, InvalidOid) : nullptr;
  node->plan.targetlist = lappend(NIL, makeTargetEntry(&function->xpr, 1, nullptr, false));
  return &node->plan;
}

/// PostgreSQL's own evaluation of one call.
class ServerWindow {
 public:
  ServerWindow(const engine::SortKey& order, const WindowClauseSpec& spec, const WindowCall& call)
      : result_(pg::call([&] { return Storage::of(call.function->wintype); })),
        node_([&](ExecutorNode::Inputs& inputs) {
          return plan_window(spec.node, call.function, call.filter.has_value(), inputs);
        }) {
    // An order that only the input has, and not the clause, is kept by the rows' positions.
    for (int index = 0; index < spec.node->ordNumCols; ++index)
      columns_.push_back(order[index].column);
    std::ranges::copy(columns_read(call), std::back_inserter(columns_));
    for (const auto& offset : {spec.start_offset, spec.end_offset}) {
      if (offset) offset_columns_.push_back(*offset);
    }
  }

  void evaluate(std::span<const engine::Change> rows, engine::Span wanted, engine::Delta& results) {
    engine::Delta projected;
    for (const auto [row, copies] : rows) projected.append(builder_.project(row, columns_), copies);
    std::vector<engine::Change> input;
    for (const engine::Change change : projected) input.push_back(change);
    std::vector<Value> offsets;
    for (const std::size_t column : offset_columns_) offsets.push_back(rows.front().row[column]);
    engine::Weight position = 0;
    const bool succeeded = node_.run(input, offsets, [&](TupleTableSlot* slot) {
      if (position >= wanted.begin && position < wanted.end) {
        builder_.start(1);
        builder_.add(to_value(slot->tts_values[0], slot->tts_isnull[0], result_));
        results.append(builder_.finish(), 1);
      }
      ++position;
    });
    if (!succeeded) throw engine::WindowError();
  }

 private:
  Storage result_;
  ExecutorNode node_;
  engine::Columns columns_;
  engine::Columns offset_columns_;
  engine::RowBuilder builder_;
};

std::optional<Ranking> ranking_of(const WindowCall& call) {
  switch (call.function->winfnoid) {
    case F_ROW_NUMBER: return Ranking::row_number;
    case F_RANK_: return Ranking::rank;
    case F_DENSE_RANK_: return Ranking::dense_rank;
    case F_PERCENT_RANK_: return Ranking::percent_rank;
    case F_CUME_DIST_: return Ranking::cume_dist;
    default: return std::nullopt;
  }
}

/// An integer argument, which is 1 if it is left out.
engine::CountArgument count_argument(const WindowCall& call, std::size_t index) {
  if (index >= call.arguments.size()) return {1};
  const auto* constant = NODE_AS(Const, list_nth(call.function->args, static_cast<int>(index)));
  if (constant != nullptr && !constant->constisnull) return {DatumGetInt32(constant->constvalue)};
  return {std::nullopt, call.arguments[index]};
}

/// When PostgreSQL picks a row by position under EXCLUDE TIES, it counts the current row in the
/// place of its peers even if the frame does not reach it. A view has to give the same answer.
bool may_misplace_current_row(const Frame& frame) {
  using Kind = engine::FrameBound::Kind;
  return frame.exclusion == Frame::Exclusion::ties && frame.unit == Frame::Unit::rows &&
         (frame.start.kind == Kind::following || frame.end.kind == Kind::preceding);
}

/// Null if the call has to be left to PostgreSQL.
WindowFunctionPtr native_function(const WindowSpec& spec, const Frame& frame,
                                  const WindowCall& call, const Invocation& invocation) {
  const std::string& name = invocation.name;
  if (call.function->winagg) {
    std::optional<Method> method = incremental_method(invocation);
    if (!method || (method->order_matters && !spec.order.empty())) return nullptr;
    engine::AccumulatorPtr& accumulator = method->function.accumulator;
    if (call.filter) accumulator = engine::filtered(accumulator, *call.filter);
    return engine::sliding_aggregate(std::move(method->function), columns_read(call));
  }
  if (const std::optional<Ranking> ranking = ranking_of(call)) return engine::ranking(*ranking);
  if (name == "lag" || name == "lead") {
    const auto fallback =
        call.arguments.size() > 2 ? std::optional(call.arguments[2]) : std::nullopt;
    return engine::neighbour(call.arguments[0], name == "lag" ? -1 : 1, count_argument(call, 1),
                             fallback);
  }
  if (name.ends_with("_value") && may_misplace_current_row(frame)) return nullptr;
  if (name == "first_value" || name == "nth_value") {
    return engine::nth_value(call.arguments[0], count_argument(call, 1));
  }
  if (name == "last_value") return engine::last_value(call.arguments[0]);
  const std::int64_t buckets = name == "ntile" ? count_argument(call, 0).constant.value_or(0) : 0;
  return buckets > 0 ? engine::ntile(buckets) : nullptr;
}

void add_clause(engine::Window::Plan& plan, const WindowSpec& spec,
                const WindowClauseSpec& clause) {
  auto& [frame, functions] = plan.clauses.emplace_back(engine::Window::Clause{frame_of(clause)});
  bool rereads_partition = !frame.is_monotonic;
  for (const WindowCall& call : clause.calls) {
    const WindowFunc& called = *call.function;
    const Invocation invocation(called.winfnoid, called.inputcollid, called.wintype,
                                call.arguments);
    WindowFunctionPtr function = native_function(spec, frame, call, invocation);
    if (function == nullptr) {
      // What an inverse function leaves behind can depend on rows that left the frame long ago.
      const bool reads_only_frame = called.winagg && !invocation.has_inverse;
      const auto server = std::make_shared<ServerWindow>(spec.order, clause, call);
      function =
          engine::delegated(std::bind_front(&ServerWindow::evaluate, server), reads_only_frame);
      rereads_partition = rereads_partition || !reads_only_frame || !frame.start.is_bounded() ||
                          !frame.end.is_bounded();
    }
    functions.push_back(std::move(function));
    if (call.rank_limit) plan.limit = {ranking_of(call).value(), *call.rank_limit};
  }
  if (rereads_partition) plan.cost = "the rows of the partition";
}

}  // namespace

engine::OperatorPtr make_window(engine::OperatorPtr input, const WindowSpec& spec) {
  engine::Window::Plan plan{spec.partition, spec.order, spec.carried};
  for (const WindowClauseSpec& clause : spec.clauses) add_clause(plan, spec, clause);
  return std::make_shared<engine::Window>(std::move(input), std::move(plan));
}

}  // namespace live_views::eval
