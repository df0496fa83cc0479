#pragma once

// The ways of maintaining an aggregate. Each family answers for the calls that it knows.

#include <optional>
#include <string>

#include "engine/groups/accumulators.hpp"
#include "eval/datum.hpp"
#include "eval/environment.hpp"

namespace live_views::eval {

/// A call of an aggregate, grouped or over a window.
struct Invocation {
  /// Throws, and never raises.
  Invocation(Oid aggregate, Oid input_collation, Oid result, engine::Columns columns);

  Oid function;
  Oid collation;
  Oid result_type;
  engine::Columns arguments;
  /// Columns of the group's label.
  engine::Columns direct_arguments;
  /// Empty unless the function is built in, so that a name means one thing.
  std::string name;
  /// The declared type of the last parameter.
  Oid type = InvalidOid;
  Oid transition_function = InvalidOid;
  Oid final_function = InvalidOid;
  /// Whether a moving frame takes rows out through an inverse function.
  bool has_inverse = false;
  /// Set for aggregates that return the first value in an order.
  Oid sort_operator = InvalidOid;
  /// The ORDER BY of an ordered-set aggregate.
  const SortGroupClause* within_group = nullptr;
  Oid within_group_collation = InvalidOid;
};

enum class Cost : std::uint8_t { constant, logarithmic, linear };

struct Method {
  /// Equal between methods whose accumulators are alike, given the same arguments. Empty if the
  /// accumulator is not to be shared.
  std::string summary;
  engine::AggregateFunction function;
  Cost cost = Cost::constant;
  /// PostgreSQL rounds as it goes, so the last digits of its result depend on the order of rows.
  bool order_matters = false;
};

/// count, the bit aggregates, and sums and averages of integers, money and intervals.
std::optional<Method> counting_method(const Invocation& call);
/// Sums and averages of numerics, and variances of numerics and integers.
std::optional<Method> decimal_method(const Invocation& call);
/// Sums, averages, variances and regressions of floats.
std::optional<Method> float_method(const Invocation& call);
/// Minima, maxima and percentiles.
std::optional<Method> ordered_method(const Invocation& call);
bool returns_first_in_order(const Invocation& call);
/// Any aggregate, through PostgreSQL's own functions, with its DISTINCT and ORDER BY.
Method recomputing_method(const Aggref* aggregate, const Invocation& call);

/// The method that needs no rereading of the group, if there is one.
std::optional<Method> incremental_method(const Invocation& call);

/// A method for the accumulator of type `Summary`. `finish` takes its state and the output row.
template <class Summary, class Finish>
Method method_of(std::string summary, std::shared_ptr<Summary> accumulator, Finish finish) {
  auto typed = [finish](void* state, engine::Row /*label*/, engine::RowBuilder& out) {
    return finish(std::as_const(Summary::of(state)), out);
  };
  return {std::move(summary), {std::move(accumulator), typed}};
}

/// For returning from a function's `finish`.
inline bool succeed(engine::RowBuilder& out, engine::Value value) {
  out.add(value);
  return true;
}

/// Emptied by each `add_computed`. May raise.
MemoryContext result_memory();

inline constexpr Storage kVariableLength{-1, false};
inline constexpr Storage kIntervalStorage{sizeof(Interval), false};

/// Adds the value that `compute` returns, which may raise. Returns false for a data error.
template <class Compute>
bool add_computed(engine::RowBuilder& out, Compute compute) {
  return attempt([&] {
    MemoryContextReset(result_memory());
    MemoryContext caller = MemoryContextSwitchTo(result_memory());
    const engine::Value value = compute();
    MemoryContextSwitchTo(caller);
    out.add(value);
  });
}

/// These add an exact result of type numeric.
bool add_numeric(engine::RowBuilder& out, engine::Wide integer);
bool add_quotient(engine::RowBuilder& out, engine::Wide sum, engine::Weight count);

}  // namespace live_views::eval
