#pragma once

#include "engine/operator.hpp"
#include "eval/environment.hpp"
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
  Role role() const override { return Role::selection; }
  std::string cost() const override { return "constant"; }

 private:
  void step(engine::Delta& output) override {
    const engine::Delta& changes = input(0).output();
    engine::Delta::Iterator next = changes.begin();
    // One attempt covers all rows up to one that fails.
    while (!attempt([&] {
      for (; next != changes.end(); ++next) pass(*next, output);
    })) {
      count_data_error((*next).weight);
      ++next;
    }
  }

  /// May raise.
  void pass(engine::Change change, engine::Delta& output) {
    engine::poll_interrupts();
    if (!program_.accepts(change.row, engine::Row())) return;
    output.build(columns_.size(), change.weight, [&](auto& writer) {
      for (const std::size_t column : columns_) writer.add(program_.value(change.row, column));
    });
  }

  Program program_;
  engine::Columns columns_;
  bool filters_;
};

}  // namespace live_views::eval
