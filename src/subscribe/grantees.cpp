#include "subscribe/grantees.hpp"

#include <span>

#include "pg/list.hpp"

extern "C" {
#include "catalog/pg_authid.h"
}

namespace live_views::subscribe {
namespace {

/// In the order of their roles. Packed, as a bytea's contents are not aligned.
struct __attribute__((packed)) Admission {
  Oid role;
  Step since;
};

std::span<const Admission> admissions(const bytea* grantees) {
  if (grantees == nullptr) return {};
  return {reinterpret_cast<const Admission*>(VARDATA_ANY(grantees)),
          VARSIZE_ANY_EXHDR(grantees) / sizeof(Admission)};
}

List* roles_that_may_select(Oid view) {
  HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(view));
  if (row == nullptr) elog(ERROR, "cache lookup failed for view %u", view);
  List* roles = lappend_oid(NIL, reinterpret_cast<Form_pg_class>(GETSTRUCT(row))->relowner);
  bool is_default = false;
  const Datum privileges = SysCacheGetAttr(RELOID, row, Anum_pg_class_relacl, &is_default);
  if (!is_default) {
    const Acl* list = DatumGetAclP(privileges);
    for (const AclItem& item : std::span(ACL_DAT(list), ACL_NUM(list))) {
      if ((ACLITEM_GET_PRIVS(item) & ACL_SELECT) != 0) roles = lappend_oid(roles, item.ai_grantee);
    }
  }
  ReleaseSysCache(row);
  list_sort(roles, list_oid_cmp);
  list_deduplicate_oid(roles);
  return roles;
}

}  // namespace

bytea* current_grantees(Oid view, const bytea* earlier, Step step) {
  const List* roles = roles_that_may_select(view);
  const std::size_t size = VARHDRSZ + list_length(roles) * sizeof(Admission);
  auto* grantees = static_cast<bytea*>(palloc(size));
  SET_VARSIZE(grantees, size);
  auto* next = reinterpret_cast<Admission*>(VARDATA(grantees));
  std::span<const Admission> known = admissions(earlier);
  for (const Oid role : pg::Each<Oid>(roles)) {
    while (!known.empty() && known.front().role < role) known = known.subspan(1);
    *next++ = !known.empty() && known.front().role == role ? known.front() : Admission{role, step};
  }
  return grantees;
}

bool admits(const bytea* grantees, Oid role, Step step) {
  return has_privs_of_role(role, ROLE_PG_READ_ALL_DATA) ||
         std::ranges::any_of(admissions(grantees), [&](const Admission& admission) {
           return admission.since <= step &&
                  (admission.role == ACL_ID_PUBLIC || has_privs_of_role(role, admission.role));
         });
}

}  // namespace live_views::subscribe
