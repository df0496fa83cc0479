#pragma once

#include "engine/operator.hpp"
#include "eval/datum.hpp"
#include "pg/memory.hpp"

namespace live_views::eval {

struct Generator {
  const Plan* plan;
  /// The only entry of the plan's range table, which names a whole row's fields. May be null.
  const RangeTblEntry* range;
  /// Adds each row's position after the target list.
  bool numbered;
};

/// Set-returning functions and VALUES. For each input row, the server's executor runs a plan that
/// reads no table, and sees the row's columns as PARAM_EXEC parameters.
///
/// Rule:  out = each input row beside each row that it generates, with the input's weight
/// State: none.
/// Cost:  the rows generated.
class Expand final : public engine::Operator {
 public:
  /// The output is `columns` of the input and then what `generator` gives. Its nodes are copied.
  Expand(engine::OperatorPtr input, std::size_t width, const Generator& generator,
         engine::Columns columns);

  std::string name() const override { return IsA(generator_, ValuesScan) ? "Values" : "Expand"; }
  Role role() const override { return Role::stateless; }
  std::string cost() const override { return "the rows that it generates"; }

 private:
  void step(engine::Delta& output) override;

  // These may raise.
  void start_executor();
  void generate(engine::Change change);
  void end_executor();

  pg::OwnedMemory memory_;
  /// Holds the executor, which lasts for one step or until an error.
  pg::OwnedMemory step_memory_;
  pg::OwnedMemory row_memory_;
  Plan* generator_ = nullptr;
  List* range_table_ = NIL;
  bool numbered_;
  PlanState* executor_ = nullptr;
  engine::Columns columns_;
  std::vector<Storage> storage_;
  std::vector<ParamExecData> registers_;
  /// One input row's results, held back in case it fails half way.
  engine::Delta generated_;
  engine::RowBuilder builder_;
};

}  // namespace live_views::eval
