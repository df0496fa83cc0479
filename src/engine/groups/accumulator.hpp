#pragma once

#include <functional>
#include <memory>

#include "engine/row.hpp"

namespace live_views::engine {

/// Summarizes a multiset of rows in memory that the caller owns, aligned to a word. A row is taken
/// out by adding it with a negative weight, before or after it was put in.
class Accumulator {
 public:
  virtual ~Accumulator() = default;
  /// A multiple of the size of a word.
  virtual std::size_t state_bytes() const = 0;
  virtual void construct(void* state) const noexcept = 0;
  virtual void destroy(void* state) const noexcept = 0;
  virtual void add(void* state, Row row, Weight weight) = 0;
};

using AccumulatorPtr = std::shared_ptr<Accumulator>;

template <class State>
class AccumulatorOf : public Accumulator {
 public:
  static_assert(alignof(State) == alignof(Word));

  std::size_t state_bytes() const final { return sizeof(State); }
  void construct(void* state) const noexcept final { new (state) State(); }
  void destroy(void* state) const noexcept final { of(state).~State(); }

  static State& of(void* state) { return *static_cast<State*>(state); }
};

struct AggregateFunction {
  /// Functions that summarize the same thing, such as min(x) and max(x), may share one.
  AccumulatorPtr accumulator;
  /// Adds the result to `out`, or returns false for a data error. No weight is negative. The
  /// result depends on the multiset alone, since it is computed again to be retracted.
  /// `label` holds the group's key and direct arguments.
  std::function<bool(void* state, Row label, RowBuilder& out)> finish;
};

}  // namespace live_views::engine
