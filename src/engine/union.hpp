#pragma once

#include <limits>

#include "engine/operator.hpp"

namespace live_views::engine {

/// UNION ALL of chosen columns. With one input it only drops or reorders columns.
///
/// Rule:  out = the sum of the inputs' changes
/// State: none.
/// Cost:  one copy.
class Union final : public Operator {
 public:
  /// In place of a column, gives NULL.
  static constexpr std::size_t kNull = std::numeric_limits<std::size_t>::max();

  /// `columns` has one list for each input.
  Union(std::vector<OperatorPtr> inputs, std::vector<Columns> columns)
      : Operator(std::move(inputs)), columns_(std::move(columns)) {}

  std::string name() const override { return columns_.size() == 1 ? "Project" : "Union All"; }
  Role role() const override { return columns_.size() == 1 ? Role::selection : Role::stateless; }
  std::string cost() const override { return "constant"; }

 private:
  void step(Delta& output) override;

  std::vector<Columns> columns_;
};

/// Whether `columns` names all of `width` columns, in order.
bool keeps_all(const Columns& columns, std::size_t width);

}  // namespace live_views::engine
