#pragma once

#include <memory>

#include "engine/delta.hpp"
#include "pg/postgres.hpp"

namespace live_views::subscribe {

/// The dataflow worker's side of subscriptions: it logs changes, wakes subscribers, sends
/// notifications and trims the log. Its methods throw, and never raise.
class Publisher {
 public:
  Publisher();
  ~Publisher();

  /// Another worker has handed views to this one.
  void take_over();

  /// Called in the subtransaction that has just written these net changes to the view, which it
  /// has locked for writing. At most once for each view in a step, unless `forget` comes between.
  void record(Relation view, const engine::Delta& changes);

  /// The subtransaction has rolled back, and with it what `record` logged for this view.
  void forget(Oid view);

  /// Called once the step has committed and readers can see it.
  void after_commit();

  /// Called outside any transaction, after each step and whenever the worker wakes. Returns the
  /// milliseconds until it wants to be called again.
  long between_steps();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace live_views::subscribe
