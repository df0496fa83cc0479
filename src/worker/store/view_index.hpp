#pragma once

#include <functional>
#include <set>
#include <string>

#include "worker/store/heap_writer.hpp"

namespace live_views::worker {

/// Finds a large view's stored rows by one of its own B-trees, in place of a `RowLocator`. The
/// caller has locked the view, and aborts its subtransaction after an error.
class ViewIndex {
 public:
  explicit ViewIndex(Oid view) : view_(view) {}

  /// Takes an index that tells rows apart, if there is one and the view has so many rows that a
  /// table of them is worth avoiding.
  void choose(double rows);
  bool is_chosen() const { return OidIsValid(index_); }
  /// For people: the index, or one that would do.
  const std::string& note() const { return note_; }

  /// Fills in the `old_tid` of rows that are known to be stored, and whose copies are adjacent.
  /// Returns false, and gives the index up, if it is gone or has too many rows for some key.
  bool find(std::span<Write> rows);

 private:
  double rows_for_key(Relation index, double rows) const;
  std::string advice(double rows) const;
  /// May raise.
  bool search(Relation heap, Relation index, std::span<Write> rows,
              const std::function<engine::Row(TupleTableSlot*)>& pack);

  Oid view_;
  Oid index_ = InvalidOid;
  std::string note_;
  /// Rows that searches have passed over, beyond a few each.
  int64 waste_ = 0;
  std::set<Oid> unselective_;
};

}  // namespace live_views::worker
