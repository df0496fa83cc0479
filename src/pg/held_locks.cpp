// Every writer, whatever path it takes, holds a lock on the table until its transaction ends. The
// locks are therefore the one complete record of what a transaction may have changed.

#include "pg/compat.hpp"
#include "pg/maintenance.hpp"

namespace live_views::pg {
namespace {

using Visit = void (*)(Oid, void*);

constexpr LOCKMASK kWritingModes =
    LOCKBIT_ON(RowExclusiveLock) | LOCKBIT_ON(ExclusiveLock) | LOCKBIT_ON(AccessExclusiveLock);

void visit_fast_path(Visit visit, void* argument) {
  // Each slot has a bit for each of the three weakest modes, and a word holds 16 slots.
  constexpr int kSlotsInWord = 16;
  constexpr int kBitsInSlot = 3;
#if PG_VERSION_NUM >= 180000
  const int words = FastPathLockGroupsPerBackend;
  const uint64* bits = MyProc->fpLockBits;
#else
  const int words = 1;
  const uint64* bits = &MyProc->fpLockBits;
#endif
  LWLockAcquire(&MyProc->fpInfoLock, LW_SHARED);
  for (int slot = 0; slot < words * kSlotsInWord; ++slot) {
    const int bit = (slot % kSlotsInWord) * kBitsInSlot + (RowExclusiveLock - AccessShareLock);
    if (((bits[slot / kSlotsInWord] >> bit) & 1) != 0) visit(MyProc->fpRelId[slot], argument);
  }
  LWLockRelease(&MyProc->fpInfoLock);
}

void visit_held(const PROCLOCK* held, Visit visit, void* argument) {
  const LOCKTAG& tag = held->tag.myLock->tag;
  if (tag.locktag_type == LOCKTAG_RELATION && tag.locktag_field1 == MyDatabaseId &&
      (held->holdMask & kWritingModes) != 0) {
    visit(tag.locktag_field2, argument);
  }
}

template <class VisitHeld>
void visit_partition(PGPROC* holder, int partition, VisitHeld visit) {
  auto* list = &holder->myProcLocks[partition];
#if PG_VERSION_NUM >= 160000
  const auto* head = &list->head;
#else
  const auto* head = list;
#endif
  if (head->next == head) return;
  LWLockAcquire(LockHashPartitionLockByIndex(partition), LW_SHARED);
  for (const auto* link = head->next; link != head; link = link->next) {
    const char* start = reinterpret_cast<const char*>(link) - offsetof(PROCLOCK, procLink);
    visit(reinterpret_cast<const PROCLOCK*>(start));
  }
  LWLockRelease(LockHashPartitionLockByIndex(partition));
}

}  // namespace

void for_each_written_relation(Visit visit, void* argument) {
  // Others move locks from the fast path to the main table and never back, so in this order none
  // is missed.
  visit_fast_path(visit, argument);
  for (int partition = 0; partition < NUM_LOCK_PARTITIONS; ++partition) {
    visit_partition(MyProc, partition,
                    [&](const PROCLOCK* held) { visit_held(held, visit, argument); });
  }
}

bool blocks_relation_lock(PGPROC* holder) {
  bool blocks = false;
  for (int partition = 0; partition < NUM_LOCK_PARTITIONS; ++partition) {
    visit_partition(holder, partition, [&](const PROCLOCK* held) {
      const LOCK* lock = held->tag.myLock;
      if (lock->tag.locktag_type != LOCKTAG_RELATION) return;
      for (LOCKMODE mode = 1; mode <= MaxLockMode; ++mode) {
        blocks = blocks || ((held->holdMask & LOCKBIT_ON(mode)) != 0 &&
                            (GetLocksMethodTable(lock)->conflictTab[mode] & lock->waitMask) != 0);
      }
    });
  }
  return blocks;
}

}  // namespace live_views::pg
