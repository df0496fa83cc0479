#include "read/query_scan.hpp"

#include "catalog/run_query.hpp"
#include "catalog/saved_settings.hpp"
#include "pg/list.hpp"
#include "pg/nodes.hpp"
#include "read/pushdown.hpp"

extern "C" {
#include "executor/tstoreReceiver.h"
#include "lib/ilist.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "utils/tuplestore.h"
}

namespace live_views::read {
namespace {

constexpr const char* kScanName = "Live View Query";

/// A statement that changes or locks rows remembers the ctid of each row that it joined, to fetch
/// that again if the target was changed concurrently. Here a ctid is the row's number.
struct QueryScan {
  CustomScanState base;
  Tuplestorestate* rows;
  TupleTableSlot* stored_row;
  /// The query runs at the first fetch. Being open keeps this session from altering them till then.
  List* open_tables;
  int64 position;
  /// Zero until a recheck needs one.
  int second_pointer;
  dlist_node link;
  MemoryContextCallback unlink;
};

dlist_head open_scans = DLIST_STATIC_INIT(open_scans);

constexpr int kOffsetBits = 10;

ItemPointerData ctid_of(int64 number) {
  ItemPointerData ctid;
  ItemPointerSet(&ctid, number >> kOffsetBits, (number & ((1 << kOffsetBits) - 1)) + 1);
  return ctid;
}

int64 number_of(const ItemPointerData& ctid) {
  return (int64{ItemPointerGetBlockNumberNoCheck(&ctid)} << kOffsetBits) + ctid.ip_posid - 1;
}

QueryScan& scan_of(void* node) { return *static_cast<QueryScan*>(node); }

void fill(QueryScan& scan) {
  const EState* executor = scan.base.ss.ps.state;
  const MemoryContext caller = MemoryContextSwitchTo(executor->es_query_cxt);
  Tuplestorestate* rows = tuplestore_begin_heap(true, false, work_mem);
  DestReceiver* receiver = CreateDestReceiver(DestTuplestore);
  SetTuplestoreDestReceiverParams(receiver, rows, CurrentMemoryContext, false, nullptr, nullptr);

  Relation view = scan.base.ss.ss_currentRelation;
  const catalog::Caller reader = catalog::become_owner(view);
  PushActiveSnapshot(executor->es_snapshot);
  const catalog::Inputs inputs = catalog::analyze_view(view);
  const auto* plan = reinterpret_cast<CustomScan*>(scan.base.ss.ps.plan);
  catalog::run_query(inputs, restrict_query(inputs.query, plan->scan.plan.qual), receiver,
                     CURSOR_OPT_PARALLEL_OK);
  PopActiveSnapshot();
  catalog::leave_owner(reader);
  MemoryContextSwitchTo(caller);
  scan.rows = rows;
}

TupleTableSlot* read_row(QueryScan& scan, Tuplestorestate* rows, int64 number) {
  TupleTableSlot* row = ExecClearTuple(scan.base.ss.ss_ScanTupleSlot);
  if (!tuplestore_gettupleslot(rows, true, false, scan.stored_row)) return row;
  ExecCopySlot(row, scan.stored_row);
  row->tts_tid = ctid_of(number);
  row->tts_tableOid = RelationGetRelid(scan.base.ss.ss_currentRelation);
  return row;
}

/// The scan that this one repeats for a recheck.
QueryScan& original_of(const QueryScan& scan, const EPQState& recheck) {
  for (dlist_node* link = open_scans.head.next; link != &open_scans.head; link = link->next) {
    QueryScan& other = scan_of(reinterpret_cast<char*>(link) - offsetof(QueryScan, link));
    if (other.base.ss.ps.state == recheck.parentestate &&
        other.base.ss.ps.plan == scan.base.ss.ps.plan) {
      return other;
    }
  }
  elog(ERROR, "could not find the scan of a live view to recheck");
}

TupleTableSlot* read_marked_row(QueryScan& scan, const EPQState& recheck,
                                const ExecAuxRowMark& mark) {
  bool is_null = false;
  const Datum ctid = ExecGetJunkAttribute(recheck.origslot, mark.ctidAttNo, &is_null);
  if (is_null || scan.position++ > 0) return nullptr;
  const int64 number = number_of(*reinterpret_cast<ItemPointer>(DatumGetPointer(ctid)));
  QueryScan& original = original_of(scan, recheck);
  if (original.second_pointer == 0) {
    original.second_pointer = tuplestore_alloc_read_pointer(original.rows, EXEC_FLAG_REWIND);
  }
  tuplestore_select_read_pointer(original.rows, original.second_pointer);
  tuplestore_rescan(original.rows);
  tuplestore_skiptuples(original.rows, number, true);
  TupleTableSlot* row = read_row(scan, original.rows, number);
  tuplestore_select_read_pointer(original.rows, 0);
  return row;
}

TupleTableSlot* next_row(QueryScan& scan) {
  if (const EPQState* recheck = scan.base.ss.ps.state->es_epq_active) {
    const Index relation = reinterpret_cast<Scan*>(scan.base.ss.ps.plan)->scanrelid;
    if (const ExecAuxRowMark* mark = recheck->relsubs_rowmark[relation - 1]) {
      return read_marked_row(scan, *recheck, *mark);
    }
  }
  if (scan.rows == nullptr) fill(scan);
  return read_row(scan, scan.rows, scan.position++);
}

/// Not ExecScan, which for a recheck would look for the row in the heap.
TupleTableSlot* execute_scan(CustomScanState* node) {
  PlanState& state = node->ss.ps;
  for (;;) {
    CHECK_FOR_INTERRUPTS();
    ResetExprContext(state.ps_ExprContext);
    TupleTableSlot* row = next_row(scan_of(node));
    if (TupIsNull(row)) return nullptr;
    state.ps_ExprContext->ecxt_scantuple = row;
    if (ExecQual(state.qual, state.ps_ExprContext)) {
      return state.ps_ProjInfo == nullptr ? row : ExecProject(state.ps_ProjInfo);
    }
    InstrCountFiltered1(node, 1);
  }
}

void begin_scan(CustomScanState* node, EState* executor, int /*flags*/) {
  QueryScan& scan = scan_of(node);
  const Oid view = RelationGetRelid(node->ss.ss_currentRelation);
  for (const Oid table : pg::Each<Oid>(catalog::lock_all_tables(view))) {
    scan.open_tables = lappend(scan.open_tables, relation_open(table, NoLock));
  }
  scan.stored_row = ExecInitExtraTupleSlot(executor, RelationGetDescr(node->ss.ss_currentRelation),
                                           &TTSOpsMinimalTuple);
  dlist_push_head(&open_scans, &scan.link);
  scan.unlink.func = [](void* link) { dlist_delete(static_cast<dlist_node*>(link)); };
  scan.unlink.arg = &scan.link;
  MemoryContextRegisterResetCallback(GetMemoryChunkContext(node), &scan.unlink);
}

void end_scan(CustomScanState* node) {
  for (auto* table : pg::Each<RelationData>(scan_of(node).open_tables))
    relation_close(table, NoLock);
  if (scan_of(node).rows != nullptr) tuplestore_end(scan_of(node).rows);
}

void restart_scan(CustomScanState* node) {
  scan_of(node).position = 0;
  if (scan_of(node).rows != nullptr) tuplestore_rescan(scan_of(node).rows);
}

Node* create_scan_state(CustomScan* /*plan*/) {
  static CustomExecMethods methods{};
  methods.CustomName = kScanName;
  methods.BeginCustomScan = begin_scan;
  methods.ExecCustomScan = execute_scan;
  methods.EndCustomScan = end_scan;
  methods.ReScanCustomScan = restart_scan;
  QueryScan& scan = scan_of(palloc0(sizeof(QueryScan)));
  NodeSetTag(&scan, T_CustomScanState);
  scan.base.methods = &methods;
  return pg::as_node(&scan);
}

Plan* create_scan_plan(PlannerInfo* /*planner*/, RelOptInfo* relation, CustomPath* path,
                       List* columns, List* clauses, List* /*children*/) {
  static const CustomScanMethods kMethods{kScanName, create_scan_state};
  CustomScan* plan = makeNode(CustomScan);
  plan->scan.plan.targetlist = columns;
  plan->scan.plan.qual = extract_actual_clauses(clauses, false);
  plan->scan.scanrelid = relation->relid;
  plan->flags = path->flags;
  plan->methods = &kMethods;
  return &plan->scan.plan;
}

}  // namespace

void use_query_scan(PlannerInfo* planner, RelOptInfo* relation) {
  static const CustomPathMethods kMethods{kScanName, create_scan_plan, nullptr};
  CustomPath* custom = makeNode(CustomPath);
  custom->methods = &kMethods;
  custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
  Path& path = custom->path;
  path.pathtype = T_CustomScan;
  path.parent = relation;
  path.pathtarget = relation->reltarget;
  path.param_info = get_baserel_parampathinfo(planner, relation, relation->lateral_relids);
  path.rows = path.param_info == nullptr ? relation->rows : path.param_info->ppi_rows;
  path.total_cost = cpu_tuple_cost * std::max(relation->tuples, 1.0);
  relation->pathlist = list_make1(custom);
  relation->partial_pathlist = NIL;
  relation->consider_parallel = false;
}

}  // namespace live_views::read
