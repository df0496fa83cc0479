#include "subscribe/streams.hpp"

#include <array>
#include <new>

#include "pg/compat.hpp"
#include "pg/shared_memory.hpp"
#include "shared/options.hpp"
#include "shared/state.hpp"

namespace live_views::subscribe {
namespace {

constexpr const char* kMemoryName = "live_views subscriptions";

struct Signals {
  std::atomic<uint64> start_requests;
  std::atomic<uint64> log_starts;
  std::array<Bell, 1021> bells;
  std::array<std::atomic<uint32>, kListenerCounters> listeners;
};

LWLock* table_lock = nullptr;
Signals* signals = nullptr;
HTAB* stream_table = nullptr;

/// The entry of a dropped view stays until its worker next looks.
long most_streams() { return 2L * shared::options.max_views + 64; }

void request_memory() {
  RequestAddinShmemSpace(sizeof(Signals) + hash_estimate_size(most_streams(), sizeof(Stream)));
  RequestNamedLWLockTranche(kMemoryName, 1);
}

void attach_memory() {
  table_lock = &GetNamedLWLockTranche(kMemoryName)->lock;
  bool found = false;
  signals = static_cast<Signals*>(ShmemInitStruct(kMemoryName, sizeof(Signals), &found));
  if (!found) {
    new (signals) Signals();
    for (Bell& bell : signals->bells) ConditionVariableInit(&bell.sleepers);
  }
  HASHCTL layout{};
  layout.keysize = sizeof(Stream::Key);
  layout.entrysize = sizeof(Stream);
  stream_table = ShmemInitHash("live_views streams", most_streams(), most_streams(), &layout,
                               HASH_ELEM | HASH_BLOBS);
}

template <class Keep>
void keep_streams(Keep keep) {
  HASH_SEQ_STATUS scan;
  hash_seq_init(&scan, stream_table);
  while (auto* stream = static_cast<Stream*>(hash_seq_search(&scan))) {
    if (!keep(*stream)) hash_search(stream_table, &stream->key, HASH_REMOVE, nullptr);
  }
}

bool is_full() { return hash_get_num_entries(stream_table) >= most_streams(); }

}  // namespace

void Bell::ring() {
  pass_on = true;
  ++rings;
  ConditionVariableSignal(&sleepers);
}

void install_streams() { pg::reserve_shared_memory<request_memory, attach_memory>(); }

LWLock* streams_lock() { return table_lock; }

Stream& enter_stream(Oid view) {
  const Stream::Key key{MyDatabaseId, view};
  if (void* found = hash_search(stream_table, &key, HASH_FIND, nullptr)) {
    return *static_cast<Stream*>(found);
  }
  if (is_full()) {
    keep_streams([](const Stream& other) { return shared::find_database(other.key.database); });
  }
  if (is_full()) {
    ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
            errmsg("too many live views have subscribers"), errhint("Raise live_views.max_views."));
  }
  const TimestampTz now = GetCurrentTimestamp();
  return *new (hash_search(stream_table, &key, HASH_ENTER, nullptr))
      Stream{key, now, now, 0, {}, false, false};
}

void filter_streams(bool (*keep)(Stream& stream, void* argument), void* argument) {
  LWLockAcquire(table_lock, LW_EXCLUSIVE);
  keep_streams([&](Stream& stream) {
    return stream.key.database != MyDatabaseId || !shared::is_own_view(stream.key.view) ||
           keep(stream, argument);
  });
  LWLockRelease(table_lock);
}

Bell& bell_of(Oid view) { return signals->bells[(view + MyDatabaseId) % signals->bells.size()]; }

std::atomic<uint64>& start_requests() { return signals->start_requests; }

std::atomic<uint64>& log_starts() { return signals->log_starts; }

std::atomic<uint32>& listeners(std::size_t counter) { return signals->listeners[counter]; }

void make_durable(Oid view, Step step) {
  if (RecoveryInProgress()) return;
  if (with_stream(view, [&](const Stream& stream) { return stream.flushed >= step; })) return;
  XLogFlush(pg::end_of_wal());
  with_stream(view,
              [&](Stream& stream) { return stream.flushed = std::max(stream.flushed, step); });
}

}  // namespace live_views::subscribe
