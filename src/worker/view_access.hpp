#pragma once

// The worker waits for no lock: these throw instead, with ERRCODE_LOCK_NOT_AVAILABLE.

#include "catalog/saved_settings.hpp"
#include "pg/guard.hpp"
#include "worker/catalog_changes.hpp"

namespace live_views::worker {

inline void lock_at_once(Oid relation, LOCKMODE mode) {
  if (!pg::call([&] { return ConditionalLockRelationOid(relation, mode); })) {
    throw pg::Error(ERRCODE_LOCK_NOT_AVAILABLE, "a relation of the view is locked");
  }
}

/// A lock brings the news of whoever held it last, such as a REFRESH.
inline void lock_unchanged_view(Oid view, LOCKMODE mode) {
  lock_at_once(view, mode);
  if (pending_catalog_changes().touch(view)) {
    throw pg::Error(ERRCODE_LOCK_NOT_AVAILABLE, "the view has changed during the step");
  }
}

/// Runs `body` with the open view, which the caller has locked, as its owner.
template <class Body>
void as_owner(Oid oid, Body body) {
  Relation view = pg::call([&] { return relation_open(oid, NoLock); });
  const catalog::Caller caller = pg::call([&] { return catalog::become_owner(view); });
  body(view);
  pg::call([&] {
    catalog::leave_owner(caller);
    relation_close(view, NoLock);
  });
}

}  // namespace live_views::worker
