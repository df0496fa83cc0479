// The capture worker: decodes the WAL on request, through a temporary slot. It never writes, never
// runs users' code, and ends when the first dataflow worker does.

#include <optional>

#include "capture/client.hpp"
#include "capture/decoder.hpp"
#include "pg/background_worker.hpp"
#include "pg/guard.hpp"
#include "shared/state.hpp"

extern "C" {
#include "access/xlogutils.h"
#include "replication/logical.h"
#include "replication/output_plugin.h"
#include "replication/slot.h"

PGDLLEXPORT void live_views_capture_main(Datum argument);
PGDLLEXPORT void _PG_output_plugin_init(OutputPluginCallbacks* callbacks);  // NOLINT(*-identifier*)
}

namespace live_views::capture {
namespace {

/// Reads no further than what is flushed, where the server's own reader would poll for more.
int read_flushed_page(XLogReaderState* reader, XLogRecPtr page, int length, XLogRecPtr record,
                      char* buffer) {
  if (page + length > GetFlushRecPtr(nullptr)) return -1;
  return read_local_xlog_page(reader, page, length, record, buffer);
}

/// Its methods may raise and throw: either ends the process.
class Capture {
 public:
  explicit Capture(const Client& first) : database_(*first.lane().database), clients_{first} {}

  [[noreturn]] void run() {
    start_decoding();
    for (;;) {
      admit_clients();
      const XLogRecPtr target = take_requests();
      const bool is_idle = target == InvalidXLogRecPtr;
      if (!is_idle) serve_up_to(target);
      // Several clients may leave no pause between them.
      if (is_idle || clients_.size() > 1) release_what_is_done();
      if (is_idle) pg::sleep_on_latch(kIdleMilliseconds, pg::WaitEvent::capture_idle);
    }
  }

 private:
  static constexpr long kIdleMilliseconds = 10'000;

  /// It waits for no transaction. What those that are running have written, loads find in the heap.
  void start_decoding() {
    CheckLogicalDecodingRequirements();
    pg::create_temporary_slot(psprintf("live_views_%u", MyDatabaseId));
    XLogReaderRoutine routine{read_flushed_page, wal_segment_open, wal_segment_close};
    // Asking for a full snapshot makes the slot hold back vacuum from the start.
    reader_ = CreateInitDecodingContext("live_views", NIL, true, InvalidXLogRecPtr, &routine,
                                        nullptr, nullptr, nullptr)
                  ->reader;
    TransactionXmin = MyReplicationSlot->effective_xmin;
    XLogBeginRead(reader_, MyReplicationSlot->data.restart_lsn);
    clients_.front().send_position(reader_->EndRecPtr);
  }

  /// False at the end of what is flushed. The reader then tries the same record again.
  bool decode_record() {
    CHECK_FOR_INTERRUPTS();
    char* error = nullptr;
    if (XLogReadRecord(reader_, &error) == nullptr) {
      if (error != nullptr) elog(ERROR, "could not read WAL for live views: %s", error);
      return false;
    }
    if (const Backlog* committed = decoder_.decode(reader_)) deliver(*committed);
    return true;
  }

  void deliver(const Backlog& committed) {
    for (Client& client : clients_) {
      const auto watches = [&](pg::FileId file) {
        return (decoder_.watchers_of(file) & client.lane().bit()) != 0;
      };
      for (const RowRun& run : committed.runs) {
        if (watches(run.file)) client.add(run);
      }
      for (const pg::FileId file : committed.overflows) {
        if (watches(file)) client.add_overflow(file);
      }
      for (const Invalidation& invalidation : committed.invalidations) client.add(invalidation);
    }
  }

  /// Returns the furthest position that a client waits for.
  XLogRecPtr take_requests() {
    XLogRecPtr furthest = InvalidXLogRecPtr;
    for (Client& client : clients_) {
      while (const std::optional<Request> request = client.receive()) {
        if (request->kind == Request::Kind::watch) {
          decoder_.watch(request->argument, client.lane().bit());
        } else {
          decoder_.unwatch(request->argument, client.lane().bit());
        }
      }
      furthest = std::max(furthest, client.awaited_position());
    }
    std::erase_if(clients_, [&](const Client& client) {
      if (!client.is_gone()) return false;
      if (client.lane().is_first()) proc_exit(0);
      decoder_.unwatch_all(client.lane().bit());
      client.detach();
      return true;
    });
    return furthest;
  }

  void serve_up_to(XLogRecPtr target) {
    // Another client may have asked to watch a file before some of this WAL was written.
    take_requests();
    while (reader_->EndRecPtr < target && decode_record()) {
    }
    for (Client& client : clients_) {
      const XLogRecPtr awaited = client.awaited_position();
      if (awaited != InvalidXLogRecPtr && awaited <= target) client.send_position(awaited);
    }
  }

  void admit_clients() {
    for (shared::Lane& lane : database_.lanes) {
      if (lane.new_link == DSM_HANDLE_INVALID) continue;
      dsm_segment* memory = dsm_attach(lane.new_link.exchange(DSM_HANDLE_INVALID));
      if (memory == nullptr) continue;
      take_requests();  // This finds that the lane's previous worker has gone.
      clients_.emplace_back(lane, memory).send_position(reader_->EndRecPtr);
    }
  }

  /// Invalid if a lane has yet to take its first step.
  TransactionId needed_xmin() const {
    TransactionId oldest = clients_.front().lane().needed_xmin;
    for (const Client& client : clients_) {
      const TransactionId needed = client.lane().needed_xmin;
      if (TransactionIdPrecedes(needed, oldest)) oldest = needed;
    }
    return oldest;
  }

  /// A temporary slot never starts over, so it needs no WAL from before the reader's position.
  void release_what_is_done() const {
    ReplicationSlot* slot = MyReplicationSlot;
    const XLogRecPtr position = reader_->EndRecPtr;
    LogicalConfirmReceivedLocation(position);
    const TransactionId needed = needed_xmin();
    const bool xmin_moves =
        TransactionIdIsValid(needed) && TransactionIdPrecedes(slot->effective_xmin, needed);
    SpinLockAcquire(&slot->mutex);
    slot->data.restart_lsn = position;
    if (xmin_moves) {
      slot->data.xmin = slot->effective_xmin = TransactionXmin = needed;
      slot->data.catalog_xmin = slot->effective_catalog_xmin = needed;
    }
    SpinLockRelease(&slot->mutex);
    if (xmin_moves) ReplicationSlotsComputeRequiredXmin(false);
    ReplicationSlotsComputeRequiredLSN();
  }

  shared::Database& database_;
  std::vector<Client> clients_;
  XLogReaderState* reader_ = nullptr;
  Decoder decoder_;
};

Capture* running = nullptr;

/// Registered after the server's own callback that drops the slot, and so run before it.
void announce_end_of_slot(int /*code*/, Datum database) {
  reinterpret_cast<shared::Database*>(DatumGetPointer(database))->has_slot = false;
}

void forget_process(int /*code*/, Datum argument) {
  auto& database = *reinterpret_cast<shared::Database*>(DatumGetPointer(argument));
  database.capture_latch = nullptr;
  pid_t own = MyProcPid;
  database.capture_pid.compare_exchange_strong(own, 0);
}

}  // namespace
}  // namespace live_views::capture

void live_views_capture_main(Datum argument) {
  using namespace live_views;
  using namespace live_views::capture;
  pg::set_up_signals();
  dsm_segment* memory = dsm_attach(DatumGetUInt32(argument));
  if (memory == nullptr) return;
  const Oid oid = static_cast<Segment*>(dsm_segment_address(memory))->database;
  shared::Database* database = shared::find_database(oid);
  if (database == nullptr) return;
  database->capture_latch = MyLatch;
  database->capture_pid = MyProcPid;
  on_shmem_exit(forget_process, PointerGetDatum(database));
  BackgroundWorkerInitializeConnectionByOid(oid, InvalidOid, 0);
  database->has_slot = true;
  before_shmem_exit(announce_end_of_slot, PointerGetDatum(database));
  pg::override_setting("lock_timeout", "0");
  pg::override_setting("transaction_timeout", "0");
  pg::entry([&] {
    running = new Capture(Client(database->first_lane(), memory));
    running->run();
  });
}

/// A logical slot must have a plugin with these callbacks. `Decoder` does their work.
void _PG_output_plugin_init(OutputPluginCallbacks* callbacks) {
  if (live_views::capture::running == nullptr) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("output plugin \"live_views\" can only be used by its own capture worker"));
  }
  callbacks->begin_cb = [](LogicalDecodingContext*, ReorderBufferTXN*) {};
  callbacks->change_cb = [](LogicalDecodingContext*, ReorderBufferTXN*, Relation,
                            ReorderBufferChange*) {};
  callbacks->commit_cb = [](LogicalDecodingContext*, ReorderBufferTXN*, XLogRecPtr) {};
}
