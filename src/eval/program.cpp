#include "eval/program.hpp"

#include "eval/environment.hpp"
#include "pg/rewrite.hpp"

namespace live_views::eval {

Program::Program(std::size_t width, const std::vector<Instruction>& instructions) : width_(width) {
  const pg::MemoryScope scope(memory_);
  for (const Instruction& instruction : instructions) {
    pg::visit(instruction.expression, [&](Node* node) {
      const auto* parameter = NODE_AS(Param, node);
      if (parameter != nullptr && std::cmp_less(parameter->paramid, width)) {
        columns_read_.push_back(parameter->paramid);
      }
      return true;
    });
    steps_.push_back(pg::call([&] {
      Node* expression = pg::copy_node(instruction.expression);
      fix_opfuncids(expression);
      Step step{ExecInitExpr(reinterpret_cast<Expr*>(expression), nullptr), std::nullopt};
      if (!instruction.filters) step.storage = Storage::of(exprType(expression));
      return step;
    }));
    if (!instruction.filters) computed_.emplace_back();
  }
  std::ranges::sort(columns_read_);
  columns_read_.erase(std::unique(columns_read_.begin(), columns_read_.end()), columns_read_.end());
  registers_.resize(width + computed_.size());
  context_.type = T_ExprContext;
  context_.ecxt_per_query_memory = memory_.get();
  context_.ecxt_per_tuple_memory = row_memory_.get();
  context_.ecxt_param_exec_vals = registers_.data();
  context_.caseValue_isNull = true;
  context_.domainValue_isNull = true;
}

engine::Verdict Program::test(engine::Row left, engine::Row right) {
  row_memory_.reset();
  const std::size_t split = left.columns();
  for (const std::size_t column : columns_read_) {
    load_register(registers_[column], column < split ? left[column] : right[column - split]);
  }
  bool accepted = false;
  if (!attempt([&] { accepted = run(); })) return engine::Verdict::failed;
  return accepted ? engine::Verdict::accepted : engine::Verdict::rejected;
}

bool Program::run() {
  MemoryContext caller = MemoryContextSwitchTo(row_memory_.get());
  std::size_t next = 0;
  bool accepted = true;
  for (std::size_t index = 0; accepted && index < steps_.size(); ++index) {
    const Step& step = steps_[index];
    bool is_null = false;
    const Datum result = ExecEvalExpr(step.state, &context_, &is_null);
    if (step.storage) {
      computed_[next] = to_value(result, is_null, *step.storage);
      load_register(registers_[width_ + next], computed_[next]);
      ++next;
    } else {
      accepted = !is_null && DatumGetBool(result);
    }
  }
  MemoryContextSwitchTo(caller);
  return accepted;
}

}  // namespace live_views::eval
