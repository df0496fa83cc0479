#pragma once

// Direct access to the extension's tables, which checks no privileges and plans nothing. Nothing
// here has a destructor, and all of it may raise.

#include <span>

#include "pg/postgres.hpp"

namespace live_views::catalog {

class OwnTable {
 public:
  /// Invalid while the extension is being dropped.
  static Oid find(const char* name);

  OwnTable(const char* name, LOCKMODE lock);
  /// A reader gives up its lock at once, so that it holds none while it waits.
  void close() const;

  Relation get() const { return table_; }

  /// Logical decoding is shown neither of these, the second for want of a replica identity. The
  /// rows mean nothing elsewhere, and would stop a replica of all tables that lacks the extension.
  void insert(std::span<const Datum> values) const;
  void remove(ItemPointerData row) const;

  /// Visits rows in the order of the primary key, until `visit` returns false. The conditions
  /// name the key's columns by their place in it.
  template <class Visit>
  void scan(std::span<ScanKeyData> conditions, Snapshot snapshot, ScanDirection direction,
            Visit visit) const {
    for (ScanKeyData& condition : conditions) {
      condition.sk_attno = key_->rd_index->indkey.values[condition.sk_attno - 1];
    }
    SysScanDesc scan =
        systable_beginscan_ordered(table_, key_, snapshot, conditions.size(), conditions.data());
    while (HeapTuple row = systable_getnext_ordered(scan, direction)) {
      CHECK_FOR_INTERRUPTS();
      if (!visit(row)) break;
    }
    systable_endscan_ordered(scan);
  }

 private:
  Relation table_;
  Relation key_;
  LOCKMODE lock_;
};

}  // namespace live_views::catalog
