#include "plan/translate/scan_rules.hpp"

#include "pg/list.hpp"
#include "pg/maintenance.hpp"
#include "pg/nodes.hpp"

extern "C" {
#include "catalog/pg_inherits.h"
#include "optimizer/clauses.h"
}

namespace live_views::plan {
namespace {

/// The planner drops conditions that a NOT NULL makes redundant.
int count_not_null(Oid table) {
  ::Relation relation = table_open(table, NoLock);
  int count = 0;
  for (int index = 0; index < RelationGetNumberOfAttributes(relation); ++index) {
    if (pg::is_never_null(RelationGetDescr(relation), index)) ++count;
  }
  table_close(relation, NoLock);
  return count;
}

bool reads_whole_row(const Scan* scan) {
  Bitmapset* columns = nullptr;
  pull_varattnos(pg::as_node(scan->plan.targetlist), scan->scanrelid, &columns);
  pull_varattnos(pg::as_node(scan->plan.qual), scan->scanrelid, &columns);
  return bms_is_member(-FirstLowInvalidHeapAttributeNumber, columns);
}

struct FirstEntryPointer {
  bool operator()(Node* node) {
    if (auto* column = NODE_AS(Var, node)) column->varno = 1;
    return pg::walk_children(node, *this);
  }
};

}  // namespace

int count_leaves(Oid table) {
  int leaves = 0;
  for (const Oid member : pg::Each<Oid>(find_all_inheritors(table, NoLock, nullptr))) {
    if (get_rel_relkind(member) != RELKIND_PARTITIONED_TABLE) ++leaves;
  }
  return leaves;
}

Oid uniformly_scanned_table(const Append* node, const List* range_table) {
  int index = 0;
  if (!bms_get_singleton_member(node->apprelids, &index)) return InvalidOid;
  const RangeTblEntry* parent = rt_fetch(index, range_table);
  if (parent->rtekind != RTE_RELATION || parent->relkind != RELKIND_PARTITIONED_TABLE) {
    return InvalidOid;
  }
  for (const auto* child : pg::Each<Scan>(node->appendplans)) {
    if (!IsA(child, SeqScan) || reads_whole_row(child) ||
        rt_fetch(child->scanrelid, range_table)->relkind != RELKIND_RELATION) {
      return InvalidOid;
    }
  }
  const auto* first = static_cast<Scan*>(linitial(node->appendplans));
  const Oid model = rt_fetch(first->scanrelid, range_table)->relid;
  return count_not_null(model) == count_not_null(parent->relid) ? parent->relid : InvalidOid;
}

const char* conditions_for_poll(const List* conditions) {
  List* constant = NIL;
  for (Node* condition : pg::Each<Node>(conditions)) {
    if (contain_subplans(condition) || contain_mutable_functions(condition) ||
        !bms_is_empty(pull_paramids(reinterpret_cast<Expr*>(condition)))) {
      continue;
    }
    constant = lappend(constant, pg::copy_node(condition));
    FirstEntryPointer()(pg::as_node(llast(constant)));
  }
  return nodeToString(constant);
}

}  // namespace live_views::plan
