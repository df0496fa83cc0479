#pragma once

// PostgreSQL's own planner does the rewriting and chooses the join order. It is steered to plans
// that scan whole tables and that sort wherever order matters.

#include "pg/postgres.hpp"

namespace live_views::plan {

struct ServerPlan {
  PlannedStmt* statement;
  /// The ORDER BY clause of each window, which plans do not keep, by the node's `winref`.
  List* window_orders;
  /// Whether the query has a LIMIT without ORDER BY. The planner makes Limit nodes of its own too.
  bool has_unordered_limit;

  const List* order_of(const WindowAgg* node) const {
    return static_cast<List*>(list_nth(window_orders, static_cast<int>(node->winref)));
  }
};

/// Throws `pg::Error` or `eval::NotIncremental`.
ServerPlan make_server_plan(Query* query);

/// Installs the planner hooks that this relies on. Called once, when the library is loaded.
void install_hooks();

}  // namespace live_views::plan
