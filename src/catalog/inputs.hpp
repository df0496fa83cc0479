#pragma once

#include "pg/postgres.hpp"

namespace live_views::catalog {

/// All that a query's result depends on. Lists hold OIDs, in the current memory context.
struct Inputs {
  /// After the rewriter: plain views are expanded and row security is applied.
  Query* query = nullptr;
  /// The heaps whose rows it reads, partitions and live views included.
  List* tables = NIL;
  /// Those, and the parents and plain views on the way to them.
  List* relations = NIL;
  /// Types that can be altered.
  List* types = NIL;
  /// Functions that can be replaced.
  List* functions = NIL;
  bool uses_clock = false;
  /// A materialized view among the tables that has no rows yet.
  Oid unpopulated = InvalidOid;
  /// The name of a function inside which tables or the clock are read, out of the operators' sight.
  const char* opaque_function = nullptr;
  bool has_foreign_tables = false;
  /// It may make a date or time out of text, which can name the clock.
  bool parses_times = false;
  /// What the search for inputs has met so far.
  List* calls = NIL;
  List* unparsed_bodies = NIL;
  List* whole_catalogs = NIL;
  bool makes_json = false;
  bool has_object_names = false;
  bool prints_records = false;
  /// Hashes of the partitions of partitioned tables, and of all else.
  uint64 partitions = 0;
  uint64 shape = 0;

  /// Moves when the result may have changed without any row changing.
  uint64 fingerprint() const { return shape ^ partitions; }

  void mix(uint64 value);
  void mix_text(const char* text);
};

/// Locks the query's relations and finds its inputs, acting as the current user. Raises if that
/// user may not run it, or if its result cannot be kept right.
Inputs analyze_query(Query* query);
/// The same for a query that is locked and rewritten already.
Inputs analyze_rewritten(Query* query);

/// The same for a live view. The caller has become its owner.
Inputs analyze_view(Relation view);
/// The same, for a caller that has not.
Inputs analyze_as_owner(Oid view);
/// Analyzes the live views beneath too. Returns the OIDs of all tables and live views reached.
List* lock_all_tables(Oid view);

}  // namespace live_views::catalog
