#pragma once

// Shorthands for building relations. Those that take a relation by reference put a node on top.

#include "plan/relation/relation.hpp"

namespace live_views::plan {

using JoinKind = op::Join::Kind;

inline RelationPtr unit() { return make_relation(op::Unit{}); }

/// Conditions that tie the two sides of an inner join become the join's own.
RelationPtr filter(RelationPtr input, const Expressions& conditions);

/// A new column with the expression's value.
Column extend(RelationPtr& relation, Node* value);
/// The same, unless the expression is one of the relation's columns already.
Column compute(RelationPtr& relation, Node* value);
/// Leaves only new columns that copy `columns`, so that a shared relation can meet itself.
Columns rename(RelationPtr& relation, const Columns& columns);

/// Columns that only some inputs have are NULL in the rows of the others.
RelationPtr union_by_name(std::vector<RelationPtr> inputs);

/// Lets `add` put columns only on the rows for which `guard`, if not null, is true. The other rows
/// have NULLs there.
void extend_where(RelationPtr& relation, Node* guard, const std::function<void(RelationPtr&)>& add);

RelationPtr join(RelationPtr left, RelationPtr right, op::Join operation);
/// The inner join, and the anti join padded with NULLs. The operation's kind is ignored.
RelationPtr left_join(const RelationPtr& left, const RelationPtr& right, op::Join operation);

/// These may answer false where they cannot tell.
bool has_one_row(const Relation& relation);
bool has_at_most_one_row(const Relation& relation);
/// Whether its rows never change, and no operator holds them back until it settles.
bool is_constant(const Relation& relation);

}  // namespace live_views::plan
