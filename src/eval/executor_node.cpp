#include "eval/executor_node.hpp"

#include "eval/datum.hpp"
#include "eval/environment.hpp"
#include "pg/nodes.hpp"

namespace live_views::eval {
namespace {

/// The first executor parameter leads the child back to its `ExecutorNode`.
constexpr int kSelfParameter = 0;

}  // namespace

Expr* ExecutorNode::Inputs::column(const void* like) {
  const Node* node = pg::as_node(like);
  return column(exprType(node), exprTypmod(node), exprCollation(node));
}

Expr* ExecutorNode::Inputs::column(Oid type, int32 typmod, Oid collation) {
  const auto number = static_cast<AttrNumber>(list_length(columns_) + 1);
  Expr* placeholder = &makeNullConst(type, typmod, collation)->xpr;
  columns_ = lappend(columns_, makeTargetEntry(placeholder, number, nullptr, false));
  return &makeVar(OUTER_VAR, number, type, typmod, collation, 0)->xpr;
}

Expr* ExecutorNode::Inputs::parameter(const void* like) {
  const Node* node = pg::as_node(like);
  Param* parameter = makeNode(Param);
  parameter->paramkind = PARAM_EXEC;
  parameter->paramid = ++parameters_;
  parameter->paramtype = exprType(node);
  parameter->paramtypmod = exprTypmod(node);
  parameter->paramcollid = exprCollation(node);
  return &parameter->xpr;
}

ExecutorNode::ExecutorNode(const std::function<Plan*(Inputs&)>& build) {
  const pg::MemoryScope scope(plan_memory_);
  pg::call([&] {
    Inputs inputs;
    plan_ = build(inputs);
    plan_->lefttree = &makeNode(Result)->plan;
    plan_->lefttree->targetlist = inputs.columns_;
    parameters_ = inputs.parameters_;
    // Errors that no data causes, such as a missing privilege, surface now.
    start();
    finish();
  });
}

void ExecutorNode::start() {
  MemoryContext caller = MemoryContextSwitchTo(state_memory_.get());
  EState* executor = CreateExecutorState();
  MemoryContextSwitchTo(executor->es_query_cxt);
  executor->es_param_exec_vals =
      static_cast<ParamExecData*>(palloc0((1 + parameters_) * sizeof(ParamExecData)));
  executor->es_param_exec_vals[kSelfParameter].value = PointerGetDatum(this);
  state_ = ExecInitNode(plan_, executor, 0);
  ExecSetExecProcNode(outerPlanState(state_), next_row);
  MemoryContextSwitchTo(caller);
}

void ExecutorNode::finish() {
  EState* executor = state_->state;
  ExecEndNode(std::exchange(state_, nullptr));
  FreeExecutorState(executor);
}

TupleTableSlot* ExecutorNode::next_row(PlanState* child) {
  CHECK_FOR_INTERRUPTS();
  auto& self = *reinterpret_cast<ExecutorNode*>(
      DatumGetPointer(child->state->es_param_exec_vals[kSelfParameter].value));
  TupleTableSlot* slot = ExecClearTuple(child->ps_ResultTupleSlot);
  if (self.unread_.empty()) return nullptr;
  const auto [row, copies] = self.unread_.front();
  if (++self.copies_read_ == copies) {
    self.unread_ = self.unread_.subspan(1);
    self.copies_read_ = 0;
  }
  unpack(row, slot->tts_values, slot->tts_isnull);
  return ExecStoreVirtualTuple(slot);
}

bool ExecutorNode::run(std::span<const engine::Change> rows,
                       std::span<const engine::Value> parameters,
                       const std::function<void(TupleTableSlot*)>& consume) {
  unread_ = rows;
  copies_read_ = 0;
  const bool succeeded = attempt([&] {
    if (state_ == nullptr) start();
    ParamExecData* next = state_->state->es_param_exec_vals + kSelfParameter;
    for (const engine::Value value : parameters)
      *++next = {nullptr, to_datum(value), value.is_null()};
    MemoryContext caller = MemoryContextSwitchTo(state_->state->es_query_cxt);
    for (TupleTableSlot* slot = ExecProcNode(state_); !TupIsNull(slot);
         slot = ExecProcNode(state_)) {
      slot_getallattrs(slot);
      MemoryContextSwitchTo(state_->ps_ExprContext->ecxt_per_tuple_memory);
      consume(slot);
      MemoryContextSwitchTo(state_->state->es_query_cxt);
    }
    // A rescan frees all that an Agg holds. Other nodes can keep a store that is tied to the
    // transaction.
    const bool reusable = IsA(plan_, Agg);
    if (reusable) ExecReScan(state_);
    MemoryContextSwitchTo(caller);
    if (!reusable) finish();
  });
  if (!succeeded) {
    state_ = nullptr;
    state_memory_.reset();
  }
  return succeeded;
}

}  // namespace live_views::eval
