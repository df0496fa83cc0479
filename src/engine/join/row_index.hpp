#pragma once

#include <limits>
#include <memory>
#include <vector>

#include "engine/delta.hpp"
#include "engine/keys.hpp"

namespace live_views::engine {

/// A column that must be identical to the probe's.
struct KeyColumn {
  std::size_t column;
  bool matches_null = false;
};

/// A column that must lie on one side of the probe's value. NULL lies on neither.
struct Bound {
  std::size_t column;
  /// Whether stored values must be greater than the probe's, and not less.
  bool above;
  bool strict;
  /// Between two stored values, and from a stored value to the probe's, whose type may differ.
  /// Null for words that order as signed integers.
  std::shared_ptr<const Ordering> order = nullptr;
  std::shared_ptr<const Ordering> against_probe = nullptr;
};

inline int compare_values(const std::shared_ptr<const Ordering>& order, Value left, Value right) {
  if (order) return order->compare(left, right);
  return static_cast<int>(left.integer() > right.integer()) -
         static_cast<int>(left.integer() < right.integer());
}

/// How rows are looked up.
struct IndexSpec {
  std::vector<KeyColumn> key;
  /// At most two.
  std::vector<Bound> bounds = {};

  /// False for a row that its NULLs keep from every probe.
  bool can_match(Row row) const {
    const auto fails_key = [&](const KeyColumn& part) {
      return !part.matches_null && row[part.column].is_null();
    };
    const auto fails_bound = [&](const Bound& bound) { return row[bound.column].is_null(); };
    return std::ranges::none_of(key, fails_key) && std::ranges::none_of(bounds, fails_bound);
  }

  Columns key_columns() const {
    Columns columns;
    for (const KeyColumn& part : key) columns.push_back(part.column);
    return columns;
  }
};

/// Where a probing row holds its values for an index's key and bounds.
struct Probe {
  /// In place of a bound's column, lets every value pass.
  static constexpr std::size_t kUnbounded = std::numeric_limits<std::size_t>::max();

  Columns key;
  Columns bounds = {};

  /// How the rows of one side of a join probe the other.
  static Probe from(const IndexSpec& own) {
    Probe probe{own.key_columns()};
    for (const Bound& bound : own.bounds) probe.bounds.push_back(bound.column);
    return probe;
  }
};

/// Rows that stay valid until their index next changes.
using Matches = std::vector<Change, Allocator<Change, Pool::scratch>>;

/// Weighted rows in memory. Those that cannot match are not kept.
class RowIndex : public Metered {
 public:
  virtual ~RowIndex() = default;

  virtual void add(Row row, Weight weight) = 0;
  virtual Weight weight_of(Row row) const = 0;
  virtual bool empty() const = 0;
  /// Appends the rows that match `row`.
  virtual void find(Row row, const Probe& probe, Matches& matches) const = 0;
  /// A hint that at most `kRowsPrepared` rows will soon be added or looked up, by these columns.
  virtual void prefetch(std::span<const Row> /*rows*/, const Columns& /*key*/) const {}
};

/// For a spec without bounds. An update takes constant time, however many rows share its key.
std::unique_ptr<RowIndex> make_hash_index(IndexSpec spec);
/// For a spec with bounds. An update takes logarithmic time, and so does each row found.
std::unique_ptr<RowIndex> make_range_index(IndexSpec spec);

inline std::unique_ptr<RowIndex> make_index(const IndexSpec& spec) {
  return spec.bounds.empty() ? make_hash_index(spec) : make_range_index(spec);
}

}  // namespace live_views::engine
