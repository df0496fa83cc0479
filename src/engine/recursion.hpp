#pragma once

#include <map>
#include <optional>

#include "engine/keys.hpp"
#include "engine/operator.hpp"
#include "engine/row_map.hpp"
#include "engine/scheduler.hpp"

namespace live_views::engine {

/// The recursive term, as a dataflow that belongs to one `Recursion`.
struct LoopBody {
  /// The rows of every iteration, each followed by its depth.
  std::shared_ptr<Source> working_table;
  /// Stand-ins for the recursion's inputs after the first.
  std::vector<std::shared_ptr<Source>> imports;
  /// The next iteration's rows, each followed by the depth of the rows that it came from.
  OperatorPtr result;
};

/// WITH RECURSIVE. The first input is the non-recursive term, which has depth zero.
///
/// Rule:  iteration d + 1 is the recursive term over iteration d. Under UNION a row belongs only to
///        the least depth that derives it. Depths are repaired in ascending order, so a row never
///        rests on its own consequences, and a cycle goes when its way in does.
/// State: that of the recursive term. Under UNION also a count for each row and depth.
/// Cost:  the rows that appear, vanish or change depth, and what is derived from them.
class Recursion final : public Operator {
 public:
  /// A deeper recursion is taken to be endless, and throws.
  static constexpr std::int64_t kMaxDepth = 2'000'000;

  /// `distinct` is set for UNION, and names every column. `shows_depth` adds a last column.
  Recursion(std::vector<OperatorPtr> inputs, LoopBody body, const std::optional<GroupKey>& distinct,
            bool shows_depth);

  std::string name() const override { return "Recursion"; }
  std::string cost() const override { return "the rows derived from it"; }
  std::vector<const Operator*> nested() const override;

 private:
  using Depth = std::int64_t;

  struct Derivation {
    Depth depth;
    OwnedRow row;
    Weight count;
  };

  /// The rows that UNION takes for one.
  struct Candidates {
    /// By depth and then by row.
    StateVector<Derivation> derivations;
    /// The one in the working table.
    std::optional<Derivation> chosen;
  };

  /// Both the hash and the equality of UNION.
  struct Equality {
    using is_transparent = void;
    std::size_t operator()(Row row) const;
    bool operator()(Row left, Row right) const;

    GroupKey key;
  };

  struct Level {
    Delta changes;
    /// Rows that lost a lesser depth, and may belong to this one.
    Delta reviews;
  };

  class Feedback;

  void step(Delta& output) override;
  void settle(Delta& output) override;
  void run_body(bool settling);
  void repair(Depth depth, Level& level, Delta& output);
  void count(Depth depth, Change change);
  void choose(Depth depth, Row row, Delta& output);
  void publish(Depth depth, Change change, Delta& output);

  LoopBody body_;
  bool distinct_;
  bool shows_depth_;
  RowMap<Candidates, Equality, Equality> candidates_;
  std::map<Depth, Level> levels_;
  std::vector<OperatorPtr> operators_;
  Scheduler scheduler_;
  bool body_has_errors_ = false;
  RowBuilder builder_;
};

}  // namespace live_views::engine
