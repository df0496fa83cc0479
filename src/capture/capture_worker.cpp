// The capture worker: decodes the WAL on request, through a temporary slot. It never writes, never
// runs users' code, and ends when its dataflow worker does.

#include <optional>

#include "capture/row_recorder.hpp"
#include "pg/background_worker.hpp"
#include "pg/guard.hpp"
#include "shared/state.hpp"

extern "C" {
#include "access/xlogutils.h"
#include "replication/output_plugin.h"
#include "replication/slot.h"
#include "replication/snapbuild.h"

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
  Capture(shared::Database& database, shm_mq_handle* requests, shm_mq_handle* replies)
      : database_(database), requests_(requests), replies_(replies) {}

  [[noreturn]] void run() {
    start_decoding();
    for (;;) {
      serve_requests();
      release_what_is_done();
      pg::sleep_on_latch(kIdleMilliseconds, pg::WaitEvent::capture_idle);
    }
  }

  void add_runs(TransactionId transaction, const char* bytes, std::size_t size) {
    for (std::size_t offset = 0; offset < size; offset += sizeof(RowRun)) {
      RowRun& run = runs_.emplace_back();
      memcpy(&run, bytes + offset, sizeof(RowRun));
      run.transaction = transaction;
    }
    if (runs_.size() >= kItemsInReply) send(Reply::rows, runs_);
  }

  void add_invalidations(const ReorderBufferTXN& transaction) {
    for (uint32 index = 0; index < transaction.ninvalidations; ++index) {
      invalidations_.push_back({transaction.xid, transaction.invalidations[index]});
      if (invalidations_.size() >= kItemsInReply) send(Reply::invalidations, invalidations_);
    }
  }

 private:
  static constexpr long kIdleMilliseconds = 10'000;
  static constexpr std::size_t kItemsInReply = 2048;

  void start_decoding() {
    CheckLogicalDecodingRequirements();
    pg::create_temporary_slot(psprintf("live_views_%u", MyDatabaseId));
    XLogReaderRoutine routine{read_flushed_page, wal_segment_open, wal_segment_close};
    // Asking for a full snapshot makes the slot hold back vacuum from the start.
    decoding_ = CreateInitDecodingContext("live_views", NIL, true, InvalidXLogRecPtr, &routine,
                                          nullptr, nullptr, nullptr);
    recorder_.emplace(decoding_);
    XLogBeginRead(decoding_->reader, MyReplicationSlot->data.restart_lsn);
    while (!DecodingContextReady(decoding_)) {
      if (!decode_record()) await_flush();
    }
    send_position(decoding_->reader->EndRecPtr);
  }

  /// The record that ends the wait for older transactions is not flushed by anyone in a hurry.
  void await_flush() const {
    const XLogRecPtr end = pg::end_of_wal();
    XLogFlush(end);
    if (end <= decoding_->reader->EndRecPtr) pg::sleep_on_latch(10, pg::WaitEvent::capture_idle);
  }

  /// False at the end of what is flushed.
  bool decode_record() {
    CHECK_FOR_INTERRUPTS();
    XLogReaderState* reader = decoding_->reader;
    const XLogRecPtr next = reader->EndRecPtr;
    char* error = nullptr;
    if (XLogReadRecord(reader, &error) == nullptr) {
      if (error != nullptr) elog(ERROR, "could not read WAL for live views: %s", error);
      XLogBeginRead(reader, next);
      return false;
    }
    recorder_->process_record();
    return true;
  }

  void serve_requests() {
    for (;;) {
      Size size = 0;
      void* data = nullptr;
      const shm_mq_result result = shm_mq_receive(requests_, &size, &data, true);
      if (result == SHM_MQ_DETACHED) proc_exit(0);
      if (result == SHM_MQ_WOULD_BLOCK) return;
      const Request request = *static_cast<Request*>(data);
      switch (request.kind) {
        case Request::Kind::watch: recorder_->watch(request.argument); break;
        case Request::Kind::unwatch: recorder_->unwatch(request.argument); break;
        case Request::Kind::decode:
          while (decoding_->reader->EndRecPtr < request.argument && decode_record()) {
          }
          send_position(request.argument);
      }
    }
  }

  /// A temporary slot never starts over, so it needs no WAL from before the reader's position.
  void release_what_is_done() const {
    ReplicationSlot* slot = MyReplicationSlot;
    const XLogRecPtr position = decoding_->reader->EndRecPtr;
    LogicalConfirmReceivedLocation(position);
    const TransactionId needed = database_.needed_xmin;
    const bool xmin_moves =
        TransactionIdIsValid(needed) && TransactionIdPrecedes(slot->effective_xmin, needed);
    SpinLockAcquire(&slot->mutex);
    slot->data.restart_lsn = position;
    if (xmin_moves) slot->data.xmin = slot->effective_xmin = needed;
    SpinLockRelease(&slot->mutex);
    if (xmin_moves) ReplicationSlotsComputeRequiredXmin(false);
    ReplicationSlotsComputeRequiredLSN();
  }

  void send_position(XLogRecPtr position) {
    send(Reply::rows, runs_);
    send(Reply::invalidations, invalidations_);
    send_bytes(Reply::position, &position, sizeof(position));
  }

  template <class Item>
  void send(Reply kind, std::vector<Item>& items) {
    if (!items.empty()) send_bytes(kind, items.data(), items.size() * sizeof(Item));
    items.clear();
  }

  void send_bytes(Reply kind, const void* data, std::size_t size) const {
    std::array<shm_mq_iovec, 2> parts = {{{reinterpret_cast<const char*>(&kind), sizeof(kind)},
                                          {static_cast<const char*>(data), size}}};
    const bool wake = kind == Reply::position;
    if (shm_mq_sendv(replies_, parts.data(), parts.size(), false, wake) != SHM_MQ_SUCCESS) {
      proc_exit(0);
    }
  }

  shared::Database& database_;
  shm_mq_handle* requests_;
  shm_mq_handle* replies_;
  LogicalDecodingContext* decoding_ = nullptr;
  std::optional<RowRecorder> recorder_;
  std::vector<RowRun> runs_;
  std::vector<Invalidation> invalidations_;
};

Capture* running = nullptr;

shm_mq_handle* attach_queue(char* memory, dsm_segment* segment,
                            void (*set_role)(shm_mq*, PGPROC*)) {
  auto* queue = reinterpret_cast<shm_mq*>(memory);
  set_role(queue, MyProc);
  return shm_mq_attach(queue, segment, nullptr);
}

/// Registered after the server's own callback that drops the slot, and so run before it.
void announce_end_of_slot(int /*code*/, Datum database) {
  reinterpret_cast<shared::Database*>(DatumGetPointer(database))->has_slot = false;
}

void forget_process(int /*code*/, Datum database) {
  pid_t own = MyProcPid;
  reinterpret_cast<shared::Database*>(DatumGetPointer(database))
      ->capture_pid.compare_exchange_strong(own, 0);
}

}  // namespace
}  // namespace live_views::capture

void live_views_capture_main(Datum argument) {
  using namespace live_views;
  using namespace live_views::capture;
  pg::set_up_signals();
  dsm_segment* memory = dsm_attach(DatumGetUInt32(argument));
  if (memory == nullptr) return;
  auto* segment = static_cast<Segment*>(dsm_segment_address(memory));
  shm_mq_handle* requests = attach_queue(segment->requests.data(), memory, shm_mq_set_receiver);
  shm_mq_handle* replies = attach_queue(segment->replies.data(), memory, shm_mq_set_sender);
  shared::Database* database = shared::find_database(segment->database);
  if (database == nullptr) return;
  database->capture_pid = MyProcPid;
  on_shmem_exit(forget_process, PointerGetDatum(database));
  BackgroundWorkerInitializeConnectionByOid(segment->database, InvalidOid, 0);
  database->has_slot = true;
  before_shmem_exit(announce_end_of_slot, PointerGetDatum(database));
  pg::override_setting("lock_timeout", "0");
  pg::override_setting("transaction_timeout", "0");
  pg::entry([&] {
    running = new Capture(*database, requests, replies);
    running->run();
  });
}

void _PG_output_plugin_init(OutputPluginCallbacks* callbacks) {
  using live_views::capture::running;
  using live_views::pg::entry;
  if (running == nullptr) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("output plugin \"live_views\" can only be used by its own capture worker"));
  }
  callbacks->begin_cb = [](LogicalDecodingContext*, ReorderBufferTXN*) {};
  callbacks->change_cb = [](LogicalDecodingContext*, ReorderBufferTXN*, Relation,
                            ReorderBufferChange*) {};
  callbacks->message_cb = [](LogicalDecodingContext*, ReorderBufferTXN* transaction, XLogRecPtr,
                             bool, const char*, Size size, const char* runs) {
    entry([&] { running->add_runs(transaction->xid, runs, size); });
  };
  callbacks->commit_cb = [](LogicalDecodingContext*, ReorderBufferTXN* transaction, XLogRecPtr) {
    entry([&] { running->add_invalidations(*transaction); });
  };
}
