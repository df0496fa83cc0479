#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include "pg/postgres.hpp"

namespace live_views::worker {

/// What cache invalidations say may have changed.
struct CatalogChanges {
  boost::unordered_flat_set<Oid> relations;
  /// Types, functions, casts, operators, or what their names stand for.
  bool objects = false;
  bool everything = false;

  bool any() const { return everything || objects || !relations.empty(); }
  bool touch(Oid relation) const { return everything || relations.contains(relation); }
};

/// Starts to collect them, with everything invalidated. May raise.
void follow_catalog_changes();
/// Those that have not been taken yet.
const CatalogChanges& pending_catalog_changes();
CatalogChanges take_catalog_changes();

}  // namespace live_views::worker
