#include "subscribe/channel.hpp"

#include <bitset>

#include "catalog/live_view.hpp"
#include "pg/sql_function.hpp"

extern "C" {
#include "commands/async.h"
#include "common/hashfn.h"
#include "utils/json.h"
}

namespace live_views::subscribe {
namespace {

std::bitset<kListenerCounters> own_listening;

uint32 hash_name(const char* name) {
  return hash_bytes(reinterpret_cast<const unsigned char*>(name), strlen(name));
}

void forget_listener(int /*code*/, Datum /*argument*/) {
  for (std::size_t counter = 0; counter < kListenerCounters; ++counter) {
    if (own_listening[counter]) --listeners(counter);
  }
}

}  // namespace

const char* channel_of(Oid view) {
  const char* name = get_rel_name(view);
  const char* schema = get_namespace_name(get_rel_namespace(view));
  if (name == nullptr || schema == nullptr) elog(ERROR, "cache lookup failed for view %u", view);
  if (strcmp(schema, "public") == 0) return name;
  const char* whole = psprintf("%s.%s", schema, name);
  if (strlen(whole) < NAMEDATALEN) return whole;
  const int kept = pg_mbcliplen(whole, strlen(whole), NAMEDATALEN - sizeof("~01234567"));
  return psprintf("%.*s~%08x", kept, whole, hash_name(whole));
}

std::size_t listener_counter(const char* channel) {
  return hash_combine(hash_name(channel), MyDatabaseId) % kListenerCounters;
}

void note_listener(const char* channel) {
  const std::size_t counter = listener_counter(channel);
  if (own_listening[counter]) return;
  if (own_listening.none()) on_shmem_exit(forget_listener, 0);
  own_listening[counter] = true;
  ++listeners(counter);
}

Counts count_rows(const engine::Delta& changes) {
  Counts counts;
  for (const auto [row, weight] : changes) {
    (weight > 0 ? counts.inserted : counts.deleted) += std::abs(weight);
  }
  return counts;
}

void announce(Oid view, Counts counts, Step step) {
  const char* channel = channel_of(view);
  StringInfoData payload;
  initStringInfo(&payload);
  appendStringInfoString(&payload, "{\"view\": ");
  escape_json(&payload, quote_qualified_identifier(get_namespace_name(get_rel_namespace(view)),
                                                   get_rel_name(view)));
  appendStringInfo(&payload, ", \"inserted\": %lld, \"deleted\": %lld, \"cursor\": ",
                   static_cast<long long>(counts.inserted), static_cast<long long>(counts.deleted));
  if (step == 0) {
    appendStringInfoString(&payload, "null");
  } else {
    escape_json(&payload, format_cursor({stream_of(view), step, shape_of(view)}));
  }
  appendStringInfoChar(&payload, '}');
  Async_Notify(channel, payload.data);
}

}  // namespace live_views::subscribe

LIVE_VIEWS_SQL_FUNCTION(live_views_channel) {
  live_views::catalog::require_live_view(PG_GETARG_OID(0));
  return CStringGetTextDatum(live_views::subscribe::channel_of(PG_GETARG_OID(0)));
}
