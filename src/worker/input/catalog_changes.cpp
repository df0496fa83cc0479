#include "worker/input/catalog_changes.hpp"

#include <utility>

namespace live_views::worker {
namespace {

CatalogChanges pending_changes;

void note_relation(Datum /*argument*/, Oid relation) noexcept {
  try {
    if (OidIsValid(relation)) {
      pending_changes.relations.insert(relation);
      return;
    }
  } catch (const std::bad_alloc&) {
    pending_changes.relations.clear();
  }
  pending_changes.everything = true;
}

void raise_on_change(bool& flag, std::initializer_list<int> caches) {
  for (const int cache : caches) {
    CacheRegisterSyscacheCallback(
        cache,
        [](Datum raised, int, uint32) { *reinterpret_cast<bool*>(DatumGetPointer(raised)) = true; },
        PointerGetDatum(&flag));
  }
}

}  // namespace

void follow_catalog_changes() {
  pending_changes.everything = true;
  CacheRegisterRelcacheCallback(note_relation, 0);
  raise_on_change(pending_changes.objects,
                  {TYPEOID, ENUMOID, CONSTROID, ATTNUM, PROCOID, AGGFNOID, NAMESPACEOID, RELNAMENSP,
                   CASTSOURCETARGET, OPEROID, CLAOID, AMPROCNUM, COLLOID});
  raise_on_change(pending_changes.everything,
                  {AUTHOID, AUTHMEMROLEMEM, DATABASEOID, TSCONFIGOID, TSCONFIGMAP, TSDICTOID});
}

const CatalogChanges& pending_catalog_changes() { return pending_changes; }

CatalogChanges take_catalog_changes() { return std::exchange(pending_changes, {}); }

}  // namespace live_views::worker
