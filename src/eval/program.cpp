#include "eval/program.hpp"

#include "eval/environment.hpp"
#include "pg/rewrite.hpp"

namespace live_views::eval {

Program::Program(std::size_t width, const std::vector<Instruction>& instructions) : width_(width) {
  const pg::MemoryScope scope(memory_);
  std::vector<bool> is_read(width);
  for (const Instruction& instruction : instructions) {
    Step& step = steps_.emplace_back();
    Node* expression = pg::call([&] { return pg::copy_node(instruction.expression); });
    pg::visit(expression, [&](Node* node) {
      const auto* parameter = NODE_AS(Param, node);
      if (parameter != nullptr && std::cmp_less(parameter->paramid, width) &&
          !is_read[parameter->paramid]) {
        is_read[parameter->paramid] = true;
        step.new_columns.push_back(parameter->paramid);
      }
      return true;
    });
    pg::call([&] {
      fix_opfuncids(expression);
      step.state = ExecInitExpr(reinterpret_cast<Expr*>(expression), nullptr);
      if (!instruction.filters) step.storage = Storage::of(exprType(expression));
    });
    step.kernel = Kernel::of(expression);
    if (!instruction.filters) computed_.emplace_back();
  }
  registers_.resize(width + computed_.size());
  context_.type = T_ExprContext;
  context_.ecxt_per_query_memory = memory_.get();
  context_.ecxt_per_tuple_memory = row_memory_.get();
  context_.ecxt_param_exec_vals = registers_.data();
  context_.caseValue_isNull = true;
  context_.domainValue_isNull = true;
}

engine::Verdict Program::test(engine::Row left, engine::Row right) {
  bool accepted = false;
  if (!attempt([&] { accepted = accepts(left, right); })) return engine::Verdict::failed;
  return accepted ? engine::Verdict::accepted : engine::Verdict::rejected;
}

bool Program::accepts(engine::Row left, engine::Row right) {
  if (std::exchange(has_garbage_, false)) row_memory_.reset();
  const std::size_t split = left.columns();
  std::size_t next = 0;
  for (const Step& step : steps_) {
    for (const std::size_t column : step.new_columns) {
      load_register(registers_[column], column < split ? left[column] : right[column - split]);
    }
    engine::Value result;
    if (!step.kernel || !step.kernel->run(registers_.data(), result)) result = interpret(step);
    if (step.storage) {
      load_register(registers_[width_ + next], result);
      computed_[next++] = result;
    } else if (result.word() == 0) {
      return false;
    }
  }
  return true;
}

engine::Value Program::interpret(const Step& step) {
  has_garbage_ = true;
  const MemoryContext caller = MemoryContextSwitchTo(row_memory_.get());
  bool is_null = false;
  const Datum datum = ExecEvalExpr(step.state, &context_, &is_null);
  reject_clock_words();
  const engine::Value result = to_value(datum, is_null, step.storage.value_or(Storage{1, true}));
  MemoryContextSwitchTo(caller);
  return result;
}

}  // namespace live_views::eval
