#include "catalog/inputs.hpp"

#include "catalog/function_inputs.hpp"
#include "catalog/live_view.hpp"
#include "catalog/looked_up_inputs.hpp"
#include "catalog/object_names.hpp"
#include "catalog/parsing_inputs.hpp"
#include "catalog/refusal.hpp"
#include "catalog/relation_inputs.hpp"
#include "catalog/saved_settings.hpp"
#include "pg/compat.hpp"
#include "pg/list.hpp"
#include "pg/nodes.hpp"
#include "pg/plans.hpp"

extern "C" {
#include "common/hashfn.h"
#include "parser/analyze.h"
#include "rewrite/rewriteHandler.h"
#include "utils/plancache.h"
}

namespace live_views::catalog {
namespace {

[[noreturn]] void refuse_cycle() {
  refuse("read itself", "Its query reaches it through a function or another view.");
}

/// The server keeps the plans of a function's body even when a new object hides one that they use.
void drop_plans_of_other_shapes(Oid view, uint64 shape) {
  struct Seen {
    Oid view;
    uint64 shape;
  };
  static HTAB* views = nullptr;
  if (views == nullptr) {
    HASHCTL sizes{};
    sizes.keysize = sizeof(Oid);
    sizes.entrysize = sizeof(Seen);
    views = hash_create("live_views shapes", 1, &sizes, HASH_ELEM | HASH_BLOBS);
  }
  bool is_known = false;
  auto& seen = *static_cast<Seen*>(hash_search(views, &view, HASH_ENTER, &is_known));
  if (!is_known || seen.shape != shape) ResetPlanCache();
  seen.shape = shape;
}

struct InputFinder {
  Inputs& inputs;
  Enclosure enclosure;
  Node* call = nullptr;

  bool operator()(Node* node) {
    if (auto* query = NODE_AS(Query, node)) {
      visit_query(*query);
    } else {
      visit_expression(node);
    }
    return pg::walk_children(node, *this);
  }

  void visit_query(Query& query) const {
    if (query.commandType != CMD_SELECT || query.hasModifyingCTE) {
      refuse("change data", "Its query runs at times that no one chooses.");
    }
    if (query.rowMarks != NIL) refuse("lock rows", "Writers never wait for a live view.");
    pg::check_permissions(&query);
    for (const auto* entry : pg::Each<RangeTblEntry>(query.rtable)) {
      if (entry->rtekind == RTE_RELATION && entry->inFromCl) {
        add_relation(inputs, *entry);
        if (enclosure.function != nullptr) inputs.opaque_function = enclosure.function;
      } else if (OidIsValid(entry->relid)) {
        inputs.relations = list_append_unique_oid(inputs.relations, entry->relid);
      }
    }
  }

  void visit_expression(Node* node) {
    if (const auto* column = NODE_AS(Var, node);
        column != nullptr && column->varattno < 0 && column->varattno != TableOidAttributeNumber) {
      refuse("read a system column other than tableoid",
             "Such columns depend on where and when a row was stored.");
    }
    if (const auto* value = NODE_AS(SQLValueFunction, node)) {
      add_value_function(inputs, *value, enclosure);
    }
    note_lookups(inputs, node);
    if (pg::is_json_query(node)) add_parsed_type(inputs, exprType(node), enclosure);
    add_printed_names(inputs, node, enclosure);
    call = node;
    check_functions_in_node(
        node,
        [](Oid function, void* self) {
          const auto& finder = *static_cast<InputFinder*>(self);
          add_function(finder.inputs, function, finder.call, finder.enclosure);
          return false;
        },
        this);
  }
};

}  // namespace

void Inputs::mix(uint64 value) {
  shape = hash_bytes_extended(reinterpret_cast<unsigned char*>(&value), sizeof(value), shape);
}

void Inputs::mix_text(const char* text) {
  shape = hash_bytes_extended(reinterpret_cast<const unsigned char*>(text),
                              static_cast<int>(strlen(text)), shape);
}

void add_tree(Inputs& inputs, Node* tree, Enclosure enclosure) {
  inputs.mix_text(nodeToString(tree));
  InputFinder finder{inputs, enclosure};
  finder(tree);
}

Query* rewrite_query(Query* query) {
  if (query->commandType != CMD_SELECT) return query;
  AcquireRewriteLocks(query, true, false);
  return linitial_node(Query, QueryRewrite(query));
}

Inputs analyze_rewritten(Query* query) {
  Inputs inputs;
  inputs.query = query;
  add_tree(inputs, pg::as_node(query), {});
  add_casts_and_operators(inputs);
  return inputs;
}

Inputs analyze_query(Query* query) {
  // A session parses before it plans, and only then do some extensions install their other hooks.
  if (MyBackendType == B_BG_WORKER) {
    const char* const source = "SELECT";
    parse_analyze_fixedparams(linitial_node(RawStmt, pg_parse_query(source)), source, nullptr, 0,
                              nullptr);
  }
  return analyze_rewritten(rewrite_query(query));
}

Inputs analyze_view(Relation view) {
  const Oid oid = RelationGetRelid(view);
  Inputs inputs = analyze_query(defining_query(view));
  if (list_member_oid(inputs.tables, oid)) refuse_cycle();
  inputs.relations = list_append_unique_oid(inputs.relations, oid);
  if (OidIsValid(inputs.unpopulated) && RelationIsPopulated(view))
    raise_unpopulated(inputs.unpopulated);
  inputs.mix(refresh_version(oid));
  inputs.mix(view->rd_rel->relowner);
  inputs.mix(pg::file_of(view));
  inputs.mix_text(saved_settings(oid));
  if (inputs.functions != NIL) drop_plans_of_other_shapes(oid, inputs.shape);
  return inputs;
}

Inputs analyze_as_owner(Oid view) {
  Relation relation = relation_open(view, AccessShareLock);
  const Caller caller = become_owner(relation);
  const Inputs inputs = analyze_view(relation);
  leave_owner(caller);
  relation_close(relation, NoLock);
  return inputs;
}

List* lock_all_tables(Oid view) {
  List* tables = list_copy(analyze_as_owner(view).tables);
  for (int index = 0; index < list_length(tables); ++index) {
    const Oid table = list_nth_oid(tables, index);
    if (table == view) refuse_cycle();
    if (is_live_view(table))
      tables = list_concat_unique_oid(tables, analyze_as_owner(table).tables);
  }
  return tables;
}

}  // namespace live_views::catalog
