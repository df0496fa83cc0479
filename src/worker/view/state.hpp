#pragma once

// The states of a view, and the transitions between them. Nothing here needs a server.
//
//   Unbuilt --> Loading <--> Incremental        any state --> Unbuilt, Paused, Unpopulated,
//      |           |             |                            Invalid, Moving, Dropped
//      |           '------+------'
//      |                  | the operators fail
//      '--> Recomputing <-+-> Failed

#include <memory>
#include <optional>
#include <variant>

#include "worker/step/backoff.hpp"
#include "worker/step/failure.hpp"

namespace live_views::worker {

class Definition;
class Obstacle;
struct Operators;
using DefinitionPtr = std::shared_ptr<Definition>;
using OperatorsPtr = std::shared_ptr<Operators>;

/// Decides when a view next tries to bring its stored rows up to date.
struct Attempts {
  /// There has been input since the last one.
  bool is_needed = true;
  /// Of the last one.
  std::optional<Failure> failure{};
  /// The row that it could not write, if that is known.
  std::shared_ptr<const Obstacle> obstacle{};
  /// If the obstacle was only believed to stand: when to try in earnest, even without input.
  Time recheck_at = kNever;
  Backoff backoff{};

  /// When the next one is due if there is no more input.
  Time next() const;
  /// `took` is the time spent on running the query, if it ran.
  void succeed(Time now, Time took);
  void fail(Failure reason, Time now, Time took);
};

/// The next look at the catalogs builds it. Its tables are still followed, if it had some.
struct Unbuilt {
  DefinitionPtr definition{};
  /// Its query is to run once before the load, which is the quickest way through a huge change.
  bool recompute_first = false;
};

/// Its operators are reading its tables, or their result is being compared with the stored rows.
struct Loading {
  enum class Rows : std::uint8_t {
    unknown,
    /// An earlier worker has marked them as clean, which may still hold.
    marked_clean,
    to_recompute,
    /// The view counts as live until one of its tables changes.
    right,
  };

  DefinitionPtr definition;
  OperatorsPtr operators;
  /// The snapshots of earlier steps are older than the definition's locks, and so cannot load it.
  std::uint64_t first_step = 0;
  Rows rows = Rows::unknown;
};

/// Its operators turn each change of its tables into a change of its rows.
struct Incremental {
  DefinitionPtr definition;
  OperatorsPtr operators;
  Attempts attempts{};
  /// An expression fails for some row, so the executor decides whether the query does, and how.
  bool has_failing_rows = false;
};

/// Its query runs after each change.
struct Recomputing {
  DefinitionPtr definition;
  /// For people.
  std::string reason;
  std::uint64_t first_step = 0;
  bool is_marked_clean = false;
  /// When operators that have failed get another chance.
  Time rebuild_at = kNever;
  /// When its foreign tables count as changed.
  Time poll_at = 0;
  Attempts attempts{};
};

/// Its operators met the timeout or a limit, and running its query would be no better. An attempt
/// builds them anew.
struct Failed {
  DefinitionPtr definition;
  Attempts attempts{};
};

/// Its query could not be analyzed or planned. Any change of the catalogs may mend that.
struct Invalid {
  Failure failure;
  Time retry_at = kNever;
};

/// It has held up the lane's other views, and leaves for the slow lane in the next step.
struct Moving {
  DefinitionPtr definition;
};

struct Paused {};
struct Unpopulated {};
struct Dropped {};

using ViewState = std::variant<Unbuilt, Loading, Incremental, Recomputing, Failed, Invalid, Moving,
                               Paused, Unpopulated, Dropped>;

/// Each is null in the states that have none.
const DefinitionPtr& definition_of(const ViewState& state);
const OperatorsPtr& operators_of(const ViewState& state);
Attempts* attempts_of(ViewState& state);
const Failure* failure_of(const ViewState& state);

// The transitions. `failures` is the record of a view's failures, which outlasts its states.

/// Lets go of the operators.
ViewState start_over(const ViewState& state);
/// The same, because the step changes so much that running the query is cheaper.
ViewState skip_huge_change(const ViewState& state);
ViewState start_loading(Unbuilt state, OperatorsPtr operators, std::uint64_t first_step,
                        bool is_marked_clean);
ViewState start_recomputing(Unbuilt state, std::string reason, std::uint64_t first_step,
                            bool is_marked_clean);
ViewState finish_loading(Loading state);
/// There is more to read: a partition has come or gone, or the view has lost its index.
ViewState resume_loading(const ViewState& state, DefinitionPtr definition);
/// `took` is the time that the failure has cost.
ViewState operators_failed(const ViewState& state, Failure failure, Backoff& failures, Time now,
                           Time took);
ViewState analysis_failed(const ViewState& state, Failure failure, Backoff& failures, Time now);
/// Someone may have removed the cause of a failure, so the view waits no longer.
ViewState retry_now(ViewState state);

}  // namespace live_views::worker
