#include "command/dependency_loop.hpp"

#include <array>

#include "catalog/refusal.hpp"

extern "C" {
#include "catalog/dependency.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_rewrite.h"
#include "rewrite/rewriteSupport.h"
}

namespace live_views::command {
namespace {

/// Null unless the object is a view of some kind.
ObjectAddress defining_rule(const ObjectAddress& object) {
  if (object.classId != RelationRelationId) return InvalidObjectAddress;
  return {RewriteRelationId, get_rewrite_oid(object.objectId, ViewSelectRuleName, true), 0};
}

struct LoopFinder {
  ObjectAddress view;
  ObjectAddresses* seen = new_object_addresses();

  /// Follows what `user` depends on. `first` is what the view's own query names on the way here.
  void follow(const ObjectAddress& user, const ObjectAddress* first) const {
    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    if (!OidIsValid(user.objectId) || object_address_present(&user, seen)) return;
    add_exact_object_address(&user, seen);
    std::array<ScanKeyData, 2> keys{};
    ScanKeyInit(keys.data(), Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ, user.classId);
    ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ, user.objectId);
    Relation rows = table_open(DependRelationId, AccessShareLock);
    SysScanDesc scan =
        systable_beginscan(rows, DependDependerIndexId, true, nullptr, keys.size(), keys.data());
    while (HeapTuple row = systable_getnext(scan)) {
      const auto* link = reinterpret_cast<Form_pg_depend>(GETSTRUCT(row));
      const ObjectAddress used{link->refclassid, link->refobjid, 0};
      if (used.classId != view.classId || used.objectId != view.objectId) {
        follow(used, first == nullptr ? &used : first);
        follow(defining_rule(used), first == nullptr ? &used : first);
      } else if (first != nullptr) {
        catalog::refuse("depend on itself",
                        psprintf("Its query uses %s, which depends on the view. A dump of the "
                                 "database could not be restored.",
                                 getObjectDescription(first, false)));
      }
    }
    systable_endscan(scan);
    table_close(rows, AccessShareLock);
  }
};

}  // namespace

void refuse_dependency_loop(Oid view) {
  const LoopFinder finder{{RelationRelationId, view, 0}};
  finder.follow(defining_rule(finder.view), nullptr);
}

}  // namespace live_views::command
