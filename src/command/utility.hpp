#pragma once

#include "pg/postgres.hpp"

namespace live_views::command {

/// One call of ProcessUtility.
struct Utility {
  ProcessUtility_hook_type next;
  PlannedStmt* statement;
  const char* source;
  bool read_only_tree;
  ProcessUtilityContext context;
  ParamListInfo parameters;
  QueryEnvironment* environment;
  DestReceiver* receiver;
  QueryCompletion* completion;

  Node* tree() const { return statement->utilityStmt; }

  /// Hands the command to the server. May raise.
  void run() const {
    next(statement, source, read_only_tree, context, parameters, environment, receiver, completion);
  }

  /// The same call for another command, which may be scribbled on. May raise.
  Utility with_tree(void* tree) const {
    Utility other = *this;
    other.statement = makeNode(PlannedStmt);
    *other.statement = *statement;
    other.statement->utilityStmt = static_cast<Node*>(tree);
    other.read_only_tree = false;
    return other;
  }
};

}  // namespace live_views::command
