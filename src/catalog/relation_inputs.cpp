#include "catalog/relation_inputs.hpp"

#include "catalog/function_inputs.hpp"
#include "catalog/heap_rows.hpp"
#include "catalog/live_view.hpp"
#include "catalog/looked_up_inputs.hpp"
#include "catalog/refusal.hpp"
#include "catalog/saved_settings.hpp"
#include "pg/compat.hpp"
#include "pg/list.hpp"
#include "pg/maintenance.hpp"
#include "pg/nodes.hpp"
#include "shared/options.hpp"

extern "C" {
#include "catalog/pg_enum.h"
#include "catalog/pg_inherits.h"
#include "utils/catcache.h"
#include "utils/partcache.h"
}

namespace live_views::catalog {
namespace {

void check_changes_are_logged(Relation relation) {
  const auto refuse_kind = [&](const char* kind, const char* detail, const char* hint = nullptr) {
    refuse(psprintf("read %s \"%s\"", kind, RelationGetRelationName(relation)), detail, hint);
  };
  const char* const unlogged = "Its changes are not in the write-ahead log.";
  const FormData_pg_class& form = *relation->rd_rel;
  if (form.relpersistence == RELPERSISTENCE_TEMP) {
    refuse_kind("temporary relation", "Only its own session can see it.");
  }
  if (form.relkind == RELKIND_FOREIGN_TABLE && shared::options.refresh_interval == 0) {
    refuse_kind("foreign table", unlogged,
                "Create the view WITH (refresh_interval = '10s') to have the table polled.");
  }
  if (form.relkind == RELKIND_SEQUENCE) refuse_kind("sequence", "Sequences are not transactional.");
  if (IsCatalogRelation(relation) || form.relkind == RELKIND_TOASTVALUE) {
    refuse_kind("system catalog", "Logical decoding does not report its changes.");
  }
  if (!RELKIND_HAS_STORAGE(form.relkind)) return;
  if (form.relpersistence == RELPERSISTENCE_UNLOGGED) {
    refuse_kind("unlogged table", unlogged, "Use ALTER TABLE ... SET LOGGED.");
  }
  if (relation->rd_tableam != GetHeapamTableAmRoutine()) {
    refuse_kind("table", "Only the changes of heap tables can be decoded.");
  }
}

/// The planner leaves out what constraints make redundant, so a plan is void once one is dropped.
void mix_constraints(Inputs& inputs, Relation relation) {
  inputs.mix(RelationGetIndexList(relation) == NIL ? InvalidOid : relation->rd_pkindex);
  inputs.mix_text(nodeToString(RelationGetPartitionQual(relation)));
  TupleDesc columns = RelationGetDescr(relation);
  const TupleConstr* constraints = columns->constr;
  if (constraints == nullptr) return;
  for (int index = 0; index < columns->natts; ++index) {
    if (pg::is_never_null(columns, index)) inputs.mix(index);
  }
  for (int index = 0; index < constraints->num_check; ++index) {
    inputs.mix_text(constraints->check[index].ccbin);
  }
}

/// The planner puts these expressions in place of their columns, in the table's children too.
void add_virtual_columns(Inputs& inputs, Oid table) {
  Relation relation = relation_open(table, NoLock);
  TupleDesc columns = CreateTupleDescCopyConstr(RelationGetDescr(relation));
  relation_close(relation, NoLock);
  for (int index = 0; columns->constr != nullptr && index < columns->constr->num_defval; ++index) {
    const AttrDefault& value = columns->constr->defval[index];
    const char kind = TupleDescAttr(columns, value.adnum - 1)->attgenerated;
    if (kind == '\0' || kind == ATTRIBUTE_GENERATED_STORED) continue;
    inputs.mix(value.adnum);
    add_tree(inputs, static_cast<Node*>(stringToNode(value.adbin)), {});
  }
}

void add_one_relation(Inputs& inputs, Oid oid) {
  if (list_member_oid(inputs.tables, oid)) return;
  inputs.relations = list_append_unique_oid(inputs.relations, oid);
  Relation relation = relation_open(oid, NoLock);
  check_changes_are_logged(relation);
  require_rows_in_heap(oid);
  inputs.mix(oid);
  if (relation->rd_rel->relkind == RELKIND_FOREIGN_TABLE) inputs.has_foreign_tables = true;
  if (RELKIND_HAS_STORAGE(relation->rd_rel->relkind)) {
    inputs.tables = lappend_oid(inputs.tables, oid);
    inputs.mix(pg::file_of(relation));
    if (is_live_view(oid)) inputs.mix(refresh_version(oid));
    if (!RelationIsScannable(relation)) inputs.unpopulated = oid;
  }
  mix_constraints(inputs, relation);
  relation_close(relation, NoLock);
}

void mix_enum_labels(Inputs& inputs, Oid type) {
  CatCList* labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
  for (int index = 0; index < labels->n_members; ++index) {
    const auto* label = reinterpret_cast<Form_pg_enum>(GETSTRUCT(&labels->members[index]->tuple));
    inputs.mix(label->oid);
    inputs.mix_text(NameStr(label->enumlabel));
  }
  ReleaseSysCacheList(labels);
}

/// Takes no lock, since the table whose row type it is may be of no other concern to the view.
template <class Visit>
void for_each_field(Oid type, Visit visit) {
  CatCList* rows = SearchSysCacheList1(ATTNUM, ObjectIdGetDatum(get_typ_typrelid(type)));
  for (int index = 0; index < rows->n_members; ++index) {
    HeapTuple row = &rows->members[index]->tuple;
    const auto& field = *reinterpret_cast<Form_pg_attribute>(GETSTRUCT(row));
    if (field.attnum > 0) visit(field, HeapTupleHeaderGetRawXmin(row->t_data));
  }
  ReleaseSysCacheList(rows);
}

/// Sorting and grouping call these, as do the comparisons of arrays and rows.
void follow_comparisons(Inputs& inputs, Oid type) {
  const TypeCacheEntry* entry =
      lookup_type_cache(type, TYPECACHE_EQ_OPR | TYPECACHE_CMP_PROC | TYPECACHE_HASH_PROC);
  for (const Oid function : {get_opcode(entry->eq_opr), entry->cmp_proc, entry->hash_proc}) {
    follow_function(inputs, function);
  }
}

}  // namespace

void add_relation(Inputs& inputs, const RangeTblEntry& entry) {
  if (entry.tablesample != nullptr) {
    refuse("use TABLESAMPLE", "A sample depends on where rows are stored.");
  }
  List* family = entry.inh ? find_all_inheritors(entry.relid, AccessShareLock, nullptr)
                           : list_make1_oid(entry.relid);
  for (const Oid member : pg::Each<Oid>(family)) {
    const bool is_partition = entry.relkind == RELKIND_PARTITIONED_TABLE && member != entry.relid;
    if (is_partition) std::swap(inputs.shape, inputs.partitions);
    add_one_relation(inputs, member);
    if (is_partition) std::swap(inputs.shape, inputs.partitions);
  }
  add_virtual_columns(inputs, entry.relid);
}

void add_type(Inputs& inputs, Oid type) {
  if (type < FirstNormalObjectId || list_member_oid(inputs.types, type)) return;
  check_stack_depth();
  inputs.types = lappend_oid(inputs.types, type);
  if (get_typtype(type) == TYPTYPE_ENUM) mix_enum_labels(inputs, type);
  if (get_typtype(type) == TYPTYPE_BASE && !type_is_array(type)) follow_comparisons(inputs, type);
  if (get_typtype(type) == TYPTYPE_COMPOSITE) {
    // Even a change to the same type makes values that were built before it unreadable.
    for_each_field(type,
                   [&](const auto& /*field*/, TransactionId version) { inputs.mix(version); });
  }
  for (const auto* constraint : pg::Each<DomainConstraintState>(domain_constraints(type))) {
    inputs.mix_text(nodeToString(constraint->check_expr));
    follow_tree(inputs, pg::as_node(constraint->check_expr));
  }
  for (const Oid part : pg::Each<Oid>(part_types(type))) add_type(inputs, part);
}

List* part_types(Oid type) {
  switch (get_typtype(type)) {
    case TYPTYPE_DOMAIN: return list_make1_oid(getBaseType(type));
    case TYPTYPE_RANGE: return list_make1_oid(get_range_subtype(type));
    case TYPTYPE_MULTIRANGE: return list_make1_oid(get_multirange_range(type));
    case TYPTYPE_COMPOSITE: break;
    default: return type_is_array(type) ? list_make1_oid(get_element_type(type)) : NIL;
  }
  List* parts = NIL;
  for_each_field(type, [&](const FormData_pg_attribute& field, TransactionId /*version*/) {
    if (!field.attisdropped) parts = list_append_unique_oid(parts, field.atttypid);
  });
  return parts;
}

bool holds_type(Oid type, std::span<const Oid> wanted) {
  check_stack_depth();
  if (std::ranges::find(wanted, type) != wanted.end()) return true;
  for (const Oid part : pg::Each<Oid>(part_types(type))) {
    if (holds_type(part, wanted)) return true;
  }
  return false;
}

List* domain_constraints(Oid type) {
  if (get_typtype(type) != TYPTYPE_DOMAIN) return NIL;
  auto* reference = static_cast<DomainConstraintRef*>(palloc0(sizeof(DomainConstraintRef)));
  InitDomainConstraintRef(type, reference, CurrentMemoryContext, false);
  return reference->constraints;
}

}  // namespace live_views::catalog
