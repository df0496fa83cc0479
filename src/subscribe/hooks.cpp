#include "subscribe/hooks.hpp"

#include <climits>

#include "catalog/live_view.hpp"
#include "eval/heap_reader.hpp"
#include "subscribe/change_log.hpp"
#include "subscribe/channel.hpp"
#include "subscribe/options.hpp"
#include "subscribe/subscription_table.hpp"

extern "C" {
#include "catalog/objectaccess.h"
}

namespace live_views::subscribe {
namespace {

object_access_hook_type next_access_hook = nullptr;
ProcessUtility_hook_type next_utility_hook = nullptr;

void watch_drops(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument) {
  if (next_access_hook != nullptr) next_access_hook(access, catalog, object, column, argument);
  if (access == OAT_DROP && catalog == RelationRelationId && column == 0 &&
      get_rel_relkind(object) == RELKIND_MATVIEW && catalog::is_live_view(object)) {
    forget_view(object);
  }
}

void watch_listen(PlannedStmt* plan, const char* source, bool read_only_tree,
                  ProcessUtilityContext context, ParamListInfo parameters,
                  QueryEnvironment* environment, DestReceiver* receiver,
                  QueryCompletion* completion) {
  if (IsA(plan->utilityStmt, ListenStmt)) {
    note_listener(castNode(ListenStmt, plan->utilityStmt)->conditionname);
  }
  (next_utility_hook != nullptr ? next_utility_hook : standard_ProcessUtility)(
      plan, source, read_only_tree, context, parameters, environment, receiver, completion);
}

bool has_listeners(Oid view) { return listeners(listener_counter(channel_of(view))) > 0; }

bool is_logged(Oid view) {
  const ChangeLog log = ChangeLog::for_writing();
  const bool logged = log.last(stream_of(view)).has_value();
  log.close();
  return logged;
}

void add_stored_rows(Oid view, engine::Weight weight, eval::RowTally& rows) {
  pg::call([] {
    CommandCounterIncrement();
    PushActiveSnapshot(GetLatestSnapshot());
  });
  eval::HeapReader heap(view, nullptr);
  heap.scan(0, MaxBlockNumber,
            [&](engine::Row row, ItemPointerData /*tid*/) { rows.add(row, weight); });
  heap.close();
  pg::call(PopActiveSnapshot);
}

void publish_rewrite(Oid view, Shape old_shape, eval::RowTally& changes) {
  Counts counts;
  changes.for_each_batch([&](const engine::Delta& batch) { counts += count_rows(batch); });
  const ChangeLog log = ChangeLog::for_writing();
  const std::optional<LogPart> last = log.last(stream_of(view));
  Step step = 0;
  if (last && !still_has_shape(view, old_shape)) {
    // The logged rows may not even fit the new columns.
    log.erase(last->stream);
  } else if (last && counts.any()) {
    step = log.append(*last, changes);
  }
  log.close();
  if (counts.any() && has_listeners(view)) announce(view, counts, step);
}

}  // namespace

void install_hooks() {
  DefineCustomIntVariable("live_views.log_retention",
                          "How long a view's changes are kept for subscribers that have no name.",
                          nullptr, &options.log_retention_seconds, options.log_retention_seconds, 1,
                          INT_MAX, PGC_SIGHUP, GUC_UNIT_S, nullptr, nullptr, nullptr);
  DefineCustomIntVariable("live_views.max_log_size",
                          "The most of one view's changes that is kept for any subscriber.",
                          nullptr, &options.max_log_size_kb, options.max_log_size_kb, 64, INT_MAX,
                          PGC_SIGHUP, GUC_UNIT_KB, nullptr, nullptr, nullptr);
  install_streams();
  next_access_hook = std::exchange(object_access_hook, watch_drops);
  next_utility_hook = std::exchange(ProcessUtility_hook, watch_listen);
}

void log_rewrite(Oid view, void (*rewrite)(void*), void* argument) {
  if (!is_logged(view) && !has_listeners(view)) return rewrite(argument);
  const Shape old_shape = shape_of(view);
  pg::entry([&] {
    eval::RowTally difference;
    add_stored_rows(view, -1, difference);
    pg::call([&] { rewrite(argument); });
    add_stored_rows(view, 1, difference);
    pg::call([&] { publish_rewrite(view, old_shape, difference); });
    difference.clear();
  });
}

void forget_view(Oid view) {
  if (OidIsValid(catalog::OwnTable::find(kSubscriptionTable)))
    delete_subscriptions(stream_of(view));
  if (!OidIsValid(catalog::OwnTable::find(ChangeLog::kTable))) return;
  const ChangeLog log = ChangeLog::for_writing();
  log.erase(stream_of(view));
  log.close();
  read::store_notice(view, std::nullopt);
}

}  // namespace live_views::subscribe
