#pragma once

#include <memory>
#include <vector>

#include "engine/row_map.hpp"

namespace live_views::engine {

/// SQL equality of a type whose equal values can differ in bytes. Never given NULL.
class Equivalence {
 public:
  virtual ~Equivalence() = default;
  virtual Word hash(Value value) const = 0;
  virtual bool equal(Value left, Value right) const = 0;
};

/// The ascending order of a type. Never given NULL.
class Ordering {
 public:
  virtual ~Ordering() = default;
  /// Negative, zero or positive.
  virtual int compare(Value left, Value right) const = 0;
  /// A number that never falls as values rise, and is the same for equal values.
  virtual std::int64_t abbreviate(Value /*value*/) const { return 0; }
};

/// A column to group by. NULLs equal each other.
struct GroupColumn {
  std::size_t column;
  /// Null where equal values are identical.
  std::shared_ptr<const Equivalence> equivalence = nullptr;

  bool equal(Value left, Value right) const {
    if (left == right) return true;
    return equivalence && !left.is_null() && !right.is_null() && equivalence->equal(left, right);
  }
};

struct SortColumn {
  std::size_t column;
  /// Null for words that order as signed integers.
  std::shared_ptr<const Ordering> ordering = nullptr;
  bool descending = false;
  bool nulls_first = false;

  int compare(Value left, Value right) const {
    if (left.is_null() || right.is_null()) {
      const int order = static_cast<int>(left.is_null()) - static_cast<int>(right.is_null());
      return nulls_first ? -order : order;
    }
    if (descending) std::swap(left, right);
    if (ordering) return ordering->compare(left, right);
    return static_cast<int>(left.integer() > right.integer()) -
           static_cast<int>(left.integer() < right.integer());
  }
};

using GroupKey = std::vector<GroupColumn>;
using SortKey = std::vector<SortColumn>;

inline int compare_rows(const SortKey& key, Row left, Row right) {
  for (const SortColumn& part : key) {
    if (const int order = part.compare(left[part.column], right[part.column]); order != 0) {
      return order;
    }
  }
  return 0;
}

}  // namespace live_views::engine
