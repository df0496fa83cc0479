#pragma once

#include "engine/join/arrangement.hpp"
#include "engine/join/condition.hpp"
#include "engine/row_map.hpp"

namespace live_views::engine {

/// Which left rows are kept: those with a partner, those without, or all with a boolean added.
enum class MatchKind : std::uint8_t { semi, anti, mark };

/// Semi, anti and mark joins. The output is some columns of the left row, and then any mark.
class Match : public Operator {
 public:
  std::string name() const override;

 protected:
  Match(const ArrangementPtr& left, OperatorPtr right, MatchKind kind, Columns columns)
      : Operator({left, std::move(right)}), kind_(kind), columns_(std::move(columns)) {}

  Arrangement& left() const { return static_cast<Arrangement&>(input(0)); }
  void emit(Row row, bool matched, Weight weight, Delta& output);
  /// For a left row that has gained its first partner or lost its last.
  void flip(Change change, bool matched, Delta& output);

 private:
  MatchKind kind_;
  Columns columns_;
};

/// Where the key is the whole condition.
///
/// Rule:  a left row is matched while its key's count on the right is not zero
/// State: one count for each right key.
/// Cost:  constant, and the key's left rows when it appears or vanishes on the right.
class KeyMatch final : public Match {
 public:
  KeyMatch(const ArrangementPtr& left, OperatorPtr right, IndexSpec right_spec, MatchKind kind,
           Columns columns);

  std::string cost() const override { return "constant for each row that changes sides"; }

 private:
  void step(Delta& output) override;
  void apply_right_changes(Delta& output);

  IndexSpec right_spec_;
  Columns left_key_;
  Columns right_key_;
  /// For a row that is only a key.
  Probe key_probe_;
  RowCounts counts_;
  RowBuilder key_;
};

/// Where there are bounds or a further condition.
///
/// Rule:  a left row is matched while its count of distinct partners is not zero
/// State: that count, for each matched left row.
/// Cost:  the rows that share the key and lie within the bounds.
class CountingMatch final : public Match {
 public:
  /// `condition` may be null.
  CountingMatch(const ArrangementPtr& left, const ArrangementPtr& right, MatchKind kind,
                Columns columns, std::unique_ptr<Condition> condition);

  std::string cost() const override { return "its candidate partners"; }

 private:
  /// Over the distinct right rows.
  struct Tally {
    Weight partners = 0;
    Weight failures = 0;
  };

  void step(Delta& output) override;
  Arrangement& right() const { return static_cast<Arrangement&>(input(1)); }
  void apply_right_change(Change change, const RowCounts& changed_left, Delta& output);
  void apply_left_change(Change change, Delta& output);
  Tally judge(Row left, Row right);
  /// Stores a row's new tally, and accounts for the change from the old one.
  void retally(Change left, Tally before, Tally after, Delta& output);
  Tally tally_of(Row row) const;

  Probe left_probe_;
  Probe right_probe_;
  std::unique_ptr<Condition> condition_;
  RowMap<Tally> tallies_;
};

}  // namespace live_views::engine
