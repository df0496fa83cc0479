#pragma once

#include "engine/operator.hpp"
#include "eval/program.hpp"

namespace live_views::eval {

/// Filters and computed columns, in one pass.
///
/// Rule:  out = f(in), with the same weight
/// State: none.
/// Cost:  one evaluation.
class Map final : public engine::Operator {
 public:
  /// `columns` are the registers to pass on.
  Map(engine::OperatorPtr input, std::size_t width, const std::vector<Instruction>& instructions,
      engine::Columns columns)
      : Operator({std::move(input)}),
        program_(width, instructions),
        columns_(std::move(columns)),
        filters_(std::ranges::any_of(instructions, &Instruction::filters)) {}

  std::string name() const override { return filters_ ? "Filter" : "Map"; }
  std::string cost() const override { return "constant"; }

 private:
  void step(engine::Delta& output) override {
    for (const auto [row, weight] : input(0).output()) {
      engine::poll_interrupts();
      const engine::Verdict verdict = program_.test(row, engine::Row());
      if (verdict == engine::Verdict::failed) count_data_error(weight);
      if (verdict != engine::Verdict::accepted) continue;
      builder_.start(columns_.size());
      for (const std::size_t column : columns_) builder_.add(program_.value(row, column));
      output.append(builder_.finish(), weight);
    }
  }

  Program program_;
  engine::Columns columns_;
  bool filters_;
  engine::RowBuilder builder_;
};

}  // namespace live_views::eval
