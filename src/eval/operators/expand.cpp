#include "eval/operators/expand.hpp"

#include "eval/environment.hpp"
#include "eval/program.hpp"
#include "pg/list.hpp"
#include "pg/nodes.hpp"

namespace live_views::eval {
namespace {

/// A function scan replays its stored rows unless a parameter that it names has changed.
constexpr int kChangedParameter = 0;

}  // namespace

Expand::Expand(engine::OperatorPtr input, std::size_t width, const Generator& generator,
               engine::Columns columns)
    : Operator({std::move(input)}),
      numbered_(generator.numbered),
      columns_(std::move(columns)),
      registers_(width) {
  const pg::MemoryScope scope(memory_);
  pg::call([&] {
    generator_ = pg::copy_node(generator.plan);
    if (generator.range != nullptr) range_table_ = lappend(NIL, pg::copy_node(generator.range));
    for (const TargetEntry* entry : pg::Each<TargetEntry>(generator_->targetlist)) {
      const Storage storage = Storage::of(exprType(pg::as_node(entry->expr)));
      storage_.push_back(storage);
    }
    if (const auto* scan = NODE_AS(FunctionScan, generator_)) {
      for (RangeTblFunction* function : pg::Each<RangeTblFunction>(scan->functions)) {
        function->funcparams = bms_make_singleton(kChangedParameter);
      }
    }
  });
}

void Expand::step(engine::Delta& output) {
  for (const engine::Change change : input(0).output()) {
    engine::poll_interrupts();
    generated_.clear();
    if (attempt([&] { generate(change); })) {
      output.append(generated_);
    } else {
      // The rollback has released whatever the executor held.
      executor_ = nullptr;
      step_memory_.reset();
      count_data_error(change.weight);
    }
  }
  generated_.clear();
  if (executor_ != nullptr) pg::call([&] { end_executor(); });
}

void Expand::start_executor() {
  MemoryContextSwitchTo(step_memory_.get());
  EState* state = CreateExecutorState();
  state->es_range_table = range_table_;
  state->es_range_table_size = list_length(range_table_);
  state->es_param_exec_vals = registers_.data();
  MemoryContextSwitchTo(state->es_query_cxt);
  executor_ = ExecInitNode(generator_, state, 0);
}

void Expand::generate(engine::Change change) {
  MemoryContext caller = CurrentMemoryContext;
  for (std::size_t column = 0; column < registers_.size(); ++column) {
    load_register(registers_[column], change.row[column]);
  }
  if (executor_ == nullptr) {
    start_executor();
  } else {
    MemoryContextSwitchTo(executor_->state->es_query_cxt);
    executor_->chgParam = bms_make_singleton(kChangedParameter);
    ExecReScan(executor_);
  }
  std::int64_t position = 0;
  for (TupleTableSlot* slot = ExecProcNode(executor_); !TupIsNull(slot);
       slot = ExecProcNode(executor_)) {
    slot_getallattrs(slot);
    MemoryContextSwitchTo(row_memory_.get());
    builder_.start(columns_.size() + storage_.size() + (numbered_ ? 1 : 0));
    builder_.add_columns(change.row, columns_);
    for (std::size_t column = 0; column < storage_.size(); ++column) {
      builder_.add(to_value(slot->tts_values[column], slot->tts_isnull[column], storage_[column]));
    }
    if (numbered_) builder_.add(engine::Value::of_integer(++position));
    MemoryContextSwitchTo(caller);
    row_memory_.reset();
    generated_.append(builder_.finish(), change.weight);
    MemoryContextSwitchTo(executor_->state->es_query_cxt);
  }
  MemoryContextSwitchTo(caller);
}

void Expand::end_executor() {
  EState* state = executor_->state;
  ExecEndNode(std::exchange(executor_, nullptr));
  ExecResetTupleTable(state->es_tupleTable, false);
  FreeExecutorState(state);
}

}  // namespace live_views::eval
