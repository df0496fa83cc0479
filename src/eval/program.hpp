#pragma once

// Evaluates expressions with the server's own interpreter, or where it can with a `Kernel`. An
// expression reads numbered registers as PARAM_EXEC parameters, which unlike a slot need no
// descriptor and are filled only where read.

#include <optional>
#include <vector>

#include "engine/join/condition.hpp"
#include "eval/datum.hpp"
#include "eval/kernel.hpp"
#include "pg/memory.hpp"

namespace live_views::eval {

/// One step of a program. A filter stops it unless the result is true. Any other step fills the
/// next free register.
struct Instruction {
  Node* expression;
  bool filters;
};

/// The first registers hold the columns of one or two rows. Lives across transactions.
class Program final : public engine::Condition {
 public:
  /// `width` counts the columns of both rows. The expressions are copied.
  Program(std::size_t width, const std::vector<Instruction>& instructions);

  engine::Verdict test(engine::Row left, engine::Row right) override;
  /// The same for a caller that is inside `attempt` already. May raise.
  bool accepts(engine::Row left, engine::Row right);
  /// A register after `test` has accepted `row` alone. Valid until the next test.
  engine::Value value(engine::Row row, std::size_t index) const {
    return index < width_ ? row[index] : computed_[index - width_];
  }

 private:
  struct Step {
    ExprState* state;
    /// Not set for a filter.
    std::optional<Storage> storage;
    std::unique_ptr<Kernel> kernel;
    /// The columns that no earlier step reads. Most rows that a filter rejects need only a few.
    engine::Columns new_columns;
  };

  /// May raise.
  engine::Value interpret(const Step& step);

  pg::OwnedMemory memory_;
  pg::OwnedMemory row_memory_;
  bool has_garbage_ = false;
  std::size_t width_;
  std::vector<Step> steps_;
  std::vector<ParamExecData> registers_;
  std::vector<engine::Value> computed_;
  ExprContext context_{};
};

inline void load_register(ParamExecData& target, engine::Value value) {
  target.value = to_datum(value);
  target.isnull = value.is_null();
}

}  // namespace live_views::eval
