#pragma once

// What the catalog says of a comparison operator. These throw, and never raise.

#include <optional>

#include "engine/join/threshold.hpp"
#include "pg/postgres.hpp"

namespace live_views::eval {

/// A strict operator of a btree family, or the negator of such an equality.
struct Comparison {
  engine::Comparator comparator;
  Oid family;
  Oid left_type;
  Oid right_type;
  Oid collation;

  static std::optional<Comparison> of(const OpExpr* expression);

  /// The same test, for operands that have changed places.
  Comparison commuted() const;
  /// The operator that sorts left operands.
  Oid left_sort_operator(bool descending = false) const;
  /// Between two left operands.
  std::shared_ptr<const engine::Ordering> left_order() const;
  /// From a left operand to a right one.
  std::shared_ptr<const engine::Ordering> cross_order() const;
  std::string signature() const;
};

/// Whether the operator holds exactly between identical values, neither of them NULL.
bool is_identity(const OpExpr* expression);

}  // namespace live_views::eval
