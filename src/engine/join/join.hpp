#pragma once

#include <array>

#include "engine/join/arrangement.hpp"
#include "engine/join/condition.hpp"

namespace live_views::engine {

/// An inner join of two arrangements whose keys and bounds mirror each other.
///
/// Rule:  out = ΔA⋈B + (A − ΔA)⋈ΔB, where A and B already hold this round's changes
/// State: none of its own.
/// Cost:  one lookup, and then the rows that share the key and lie within the bounds.
class Join final : public Operator {
 public:
  /// The output is `left_columns` and then `right_columns`. `condition` may be null.
  Join(const ArrangementPtr& left, const ArrangementPtr& right, Columns left_columns,
       Columns right_columns, std::unique_ptr<Condition> condition);

  std::string name() const override;
  Role role() const override { return Role::join; }
  std::string cost() const override { return "its matches"; }

 private:
  void step(Delta& output) override;
  Arrangement& side(std::size_t index) const { return static_cast<Arrangement&>(input(index)); }
  /// Joins one side's changes to the other side, less `excluded`, which may be null.
  void join_changes(std::size_t changed, const RowIndex* excluded, Delta& output);
  void emit(Row left, Row right, Weight weight, Delta& output);

  std::array<Probe, 2> probes_;
  Columns left_columns_;
  Columns right_columns_;
  std::unique_ptr<Condition> condition_;
};

}  // namespace live_views::engine
