#pragma once

// The worker waits for no lock on users' relations: these throw instead, with
// ERRCODE_LOCK_NOT_AVAILABLE.

#include <utility>

#include "pg/list.hpp"
#include "pg/subtransaction.hpp"

namespace live_views::worker {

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

/// Runs `body`, which writes nothing, in a subtransaction whose end releases all its locks.
template <class Body>
std::optional<pg::Error> with_short_locks(Body&& body) {
  return pg::try_in_subtransaction(body, pg::Ending::roll_back);
}

inline void lock_at_once(Oid relation, LOCKMODE mode) {
  if (!pg::call([&] { return ConditionalLockRelationOid(relation, mode); })) {
    throw pg::Error(ERRCODE_LOCK_NOT_AVAILABLE, "a relation of the view is locked");
  }
}

/// Also locks the TOAST table and its index, which can be locked while the table is not.
inline void lock_for_reading(Oid oid) {
  lock_at_once(oid, AccessShareLock);
  const List* parts = pg::call([&] {
    Relation relation = try_relation_open(oid, NoLock);
    if (relation == nullptr) return NIL;
    const Oid toast = relation->rd_rel->reltoastrelid;
    List* found = OidIsValid(toast) ? list_make1_oid(toast) : NIL;
    if (relation->rd_rel->relkind == RELKIND_TOASTVALUE) found = RelationGetIndexList(relation);
    relation_close(relation, NoLock);
    return found;
  });
  for (const Oid part : pg::Each<Oid>(parts)) lock_for_reading(part);
}

}  // namespace live_views::worker
