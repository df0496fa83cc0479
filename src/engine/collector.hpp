#pragma once

#include "engine/operator.hpp"
#include "engine/row_map.hpp"

namespace live_views::engine {

/// The end of a dataflow: nets its input until someone takes it.
class Collector final : public Operator {
 public:
  explicit Collector(OperatorPtr input) : Operator({std::move(input)}) {}
  std::string name() const override { return "Result"; }
  std::string cost() const override { return "one write"; }

  RowCounts& rows() { return rows_; }

 private:
  void step(Delta& /*output*/) override {
    for (const auto [row, weight] : input(0).output()) {
      poll_interrupts();
      rows_.add(row, weight);
    }
  }

  RowCounts rows_;
};

}  // namespace live_views::engine
