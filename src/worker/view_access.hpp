#pragma once

// The worker waits for no lock on users' relations: these throw instead, with
// ERRCODE_LOCK_NOT_AVAILABLE.

#include <utility>

#include "catalog/saved_settings.hpp"
#include "pg/guard.hpp"
#include "pg/list.hpp"
#include "worker/catalog_changes.hpp"

namespace live_views::worker {

/// Also locks the TOAST table and its index, which can be locked while the table is not. May raise.
inline bool try_lock_with_toast(Oid oid, LOCKMODE mode) {
  if (!ConditionalLockRelationOid(oid, mode)) return false;
  Relation relation = try_relation_open(oid, NoLock);
  if (relation == nullptr) return true;
  const Oid toast = relation->rd_rel->reltoastrelid;
  const bool is_toast = relation->rd_rel->relkind == RELKIND_TOASTVALUE;
  const List* indexes = is_toast ? RelationGetIndexList(relation) : NIL;
  relation_close(relation, NoLock);
  for (const Oid index : pg::Each<Oid>(indexes)) {
    if (!ConditionalLockRelationOid(index, mode)) return false;
  }
  return !OidIsValid(toast) || try_lock_with_toast(toast, mode);
}

/// For work that can be repeated: locks that the server takes on the way fail almost at once too.
class ShortLockWaits {
 public:
  ShortLockWaits() = default;
  ShortLockWaits(const ShortLockWaits&) = delete;
  ShortLockWaits& operator=(const ShortLockWaits&) = delete;
  ~ShortLockWaits() { LockTimeout = outer_; }

 private:
  int outer_ = std::exchange(LockTimeout, 2);
};

inline void lock_at_once(Oid relation, LOCKMODE mode) {
  if (!pg::call([&] { return try_lock_with_toast(relation, mode); })) {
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
