#include "scan/sources.hpp"

#include "pg/maintenance.hpp"
#include "pg/nodes.hpp"

extern "C" {
#include "parser/parse_relation.h"
}

namespace live_views::scan {

Query* ForeignSource::query() const {
  ParseState* parser = make_parsestate(nullptr);
  Relation table = table_open(relation_, NoLock);
  addRangeTableEntryForRelation(parser, table, AccessShareLock, nullptr, false, true);
  RangeTblRef* from = makeNode(RangeTblRef);
  from->rtindex = 1;
  Query* query = makeNode(Query);
  query->commandType = CMD_SELECT;
  pg::take_unchecked_range_table(query, parser);  // The analysis of the view has checked them.
  auto* conditions = static_cast<List*>(stringToNode(conditions_.c_str()));
  query->jointree = makeFromExpr(list_make1(from), pg::as_node(make_ands_explicit(conditions)));
  for (const AttrNumber column : columns_) {
    Var* value = makeVar(1, column, InvalidOid, -1, InvalidOid, 0);
    get_atttypetypmodcoll(relation_, column, &value->vartype, &value->vartypmod, &value->varcollid);
    const auto position = static_cast<AttrNumber>(list_length(query->targetList) + 1);
    query->targetList =
        lappend(query->targetList, makeTargetEntry(&value->xpr, position, nullptr, false));
  }
  table_close(table, NoLock);
  return query;
}

AttrNumber matching_column(Oid relation, AttrNumber column, Oid other) {
  return relation == other ? column : get_attnum(other, get_attname(relation, column, false));
}

}  // namespace live_views::scan
