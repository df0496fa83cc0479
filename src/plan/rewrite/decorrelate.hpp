#pragma once

// Turns a relation that reads outer columns, its parameters, into one that holds the results for
// all their values at once, each row tagged with its own.

#include "plan/relation/algebra.hpp"

namespace live_views::plan {

/// For each value of the parameters that the outer relation holds, the rows with that tag are
/// exact. Rows with other tags mean nothing.
struct Tagged {  // NOLINT(bugprone-exception-escape): of a flat_map's move
  RelationPtr relation;
  /// From a parameter to the column that holds its value.
  ColumnMap<Column> tags = {};
  bool has_other_tags = false;
};

/// The distinct values that `outer` has for some parameters, under new names.
using Domain = std::function<Tagged(const ColumnSet& parameters)>;
Tagged distinct_values(RelationPtr outer, const ColumnSet& columns);

/// The result has a tag for every parameter.
Tagged decorrelate(const RelationPtr& inner, const ColumnSet& parameters, Domain domain);

/// Keys that join each outer row to its own rows of `inner`, which is replaced.
std::vector<JoinKey> tag_by_outer(const RelationPtr& outer, RelationPtr& inner);

}  // namespace live_views::plan
