// live_views.explain

#include "pg/compat.hpp"
#include "pg/sql_function.hpp"
#include "read/step_wait.hpp"
#include "read/view_wait.hpp"
#include "shared/explain_reply.hpp"

namespace live_views::functions {
namespace {

using shared::ExplainReply;

shared::Lane* find_lane(const read::StepWait& wait, Oid oid) {
  if (wait.database() == nullptr) return nullptr;
  LWLockAcquire(shared::lock(), LW_SHARED);
  const shared::View* view = shared::find_view(oid);
  shared::Lane& lane = view == nullptr ? wait.database()->first_lane() : wait.lane_of(*view);
  LWLockRelease(shared::lock());
  return &lane;
}

/// The worker takes one request at a time, and one that it has taken is lost if it then exits.
void ask_worker(dsm_segment* segment, const ExplainReply& reply) {
  read::StepWait wait(nullptr, 0);
  pid_t asked = 0;
  while (!reply.done) {
    shared::Lane* lane = find_lane(wait, reply.view);
    dsm_handle none = DSM_HANDLE_INVALID;
    if (lane != nullptr && lane->pid != asked &&
        lane->explain_request.compare_exchange_strong(none, dsm_segment_handle(segment))) {
      asked = lane->pid;
      lane->wake();
    }
    wait.sleep(0, 0);
  }
  wait.end();
}

void put_operators(ReturnSetInfo& result, ExplainReply& reply, bool may_see_sources) {
  AttInMetadata* types = TupleDescGetAttInMetadata(result.setDesc);
  for (char* next = reply.text.data(); next < reply.text.data() + reply.size;) {
    std::array<char*, ExplainReply::kFields> fields{};
    for (int index = 0; index < ExplainReply::kFields; ++index, next += strlen(next) + 1) {
      const bool shown = may_see_sources || index < ExplainReply::kFirstPrivateField;
      if (shown && *next != '\0') fields[index] = next;
    }
    tuplestore_puttuple(result.setResult, BuildTupleFromCStrings(types, fields.data()));
  }
}

}  // namespace
}  // namespace live_views::functions

LIVE_VIEWS_SQL_FUNCTION(live_views_explain) {
  using namespace live_views;
  const Oid view = PG_GETARG_OID(0);
  read::require_readable_view(view);
  ReturnSetInfo& result = pg::return_rows(fcinfo);
  read::wait_until_planned(view);
  dsm_segment* segment = dsm_create(sizeof(shared::ExplainReply), 0);
  auto& reply = *static_cast<shared::ExplainReply*>(dsm_segment_address(segment));
  reply.view = view;
  reply.done = false;
  reply.size = 0;
  functions::ask_worker(segment, reply);
  functions::put_operators(result, reply, pg::owns_relation(view));
  dsm_detach(segment);
  return 0;
}
