#pragma once

#include "catalog/saved_settings.hpp"
#include "worker/input/catalog_changes.hpp"
#include "worker/step/locks.hpp"

namespace live_views::worker {

inline pg::Error view_has_changed() {
  return {ERRCODE_LOCK_NOT_AVAILABLE, "the view has changed during the step"};
}

/// A lock brings the news of whoever held it last, such as a REFRESH.
inline bool try_to_lock_unchanged_view(Oid view, LOCKMODE mode) {
  return pg::call([&] { return ConditionalLockRelationOid(view, mode); }) &&
         !pending_catalog_changes().touch(view);
}

inline void lock_unchanged_view(Oid view, LOCKMODE mode) {
  if (!try_to_lock_unchanged_view(view, mode)) throw view_has_changed();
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
