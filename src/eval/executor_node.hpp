#pragma once

#include <functional>
#include <span>

#include "engine/delta.hpp"
#include "pg/memory.hpp"

namespace live_views::eval {

/// Runs one of PostgreSQL's own plan nodes over rows that we hold. Aggregates and window functions
/// can be called from nowhere else: they inspect the node that calls them.
class ExecutorNode {
 public:
  /// Declares the node's inputs. Its functions may raise.
  class Inputs {
   public:
    /// The next column of the rows, which has the type of `like`.
    Expr* column(const void* like);
    Expr* column(Oid type, int32 typmod, Oid collation);
    /// The next parameter of a run.
    Expr* parameter(const void* like);

   private:
    friend class ExecutorNode;
    List* columns_ = NIL;
    int parameters_ = 0;
  };

  /// `build` returns the node without its child. It may raise, and what it allocates is kept.
  explicit ExecutorNode(const std::function<Plan*(Inputs&)>& build);

  /// Calls `consume`, which may raise, with each row of the result. Returns false for a data error.
  /// Weights are positive.
  bool run(std::span<const engine::Change> rows, std::span<const engine::Value> parameters,
           const std::function<void(TupleTableSlot*)>& consume);

 private:
  static TupleTableSlot* next_row(PlanState* child);
  void start();
  void finish();

  pg::OwnedMemory plan_memory_;
  pg::OwnedMemory state_memory_;
  Plan* plan_ = nullptr;
  int parameters_ = 0;
  PlanState* state_ = nullptr;
  std::span<const engine::Change> unread_;
  engine::Weight copies_read_ = 0;
};

}  // namespace live_views::eval
