#pragma once

// Evaluates expressions with the server's own interpreter. An expression reads numbered registers
// as PARAM_EXEC parameters, which unlike a slot need no descriptor and are filled only where read.

#include <optional>
#include <vector>

#include "engine/join/condition.hpp"
#include "eval/datum.hpp"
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
  /// A register after `test` has accepted `row` alone. Valid until the next test.
  engine::Value value(engine::Row row, std::size_t index) const {
    return index < width_ ? row[index] : computed_[index - width_];
  }

 private:
  struct Step {
    ExprState* state;
    /// Not set for a filter.
    std::optional<Storage> storage;
  };

  /// May raise.
  bool run();

  pg::OwnedMemory memory_;
  pg::OwnedMemory row_memory_;
  std::size_t width_;
  engine::Columns columns_read_;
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
