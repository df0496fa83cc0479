#include "worker/input/capture_link.hpp"

#include "pg/background_worker.hpp"
#include "pg/guard.hpp"
#include "shared/requirements.hpp"
#include "worker/step/watchdog.hpp"

namespace live_views::worker {
namespace {

template <std::size_t kSize>
shm_mq* create_queue(std::array<char, kSize>& memory, void (*set_role)(shm_mq*, PGPROC*)) {
  shm_mq* queue = shm_mq_create(memory.data(), kSize);
  set_role(queue, MyProc);
  return queue;
}

/// A capture worker that is decoding would not notice for a while that its queues are detached.
void end_capture(int /*code*/, Datum worker) {
  TerminateBackgroundWorker(reinterpret_cast<BackgroundWorkerHandle*>(DatumGetPointer(worker)));
}

void require_attached(shm_mq_result result) {
  if (result != SHM_MQ_SUCCESS) stop_with_capture();
}

BackgroundWorkerHandle* start_capture(dsm_segment* memory) {
  BackgroundWorkerHandle* worker =
      pg::start_worker("capture", UInt32GetDatum(dsm_segment_handle(memory)));
  if (worker == nullptr) shared::raise_failure(shared::no_free_worker());
  before_shmem_exit(end_capture, PointerGetDatum(worker));
  return worker;
}

void join_capture(shared::Lane& lane, dsm_segment* memory) {
  lane.new_link = dsm_segment_handle(memory);
  Latch* latch = lane.database->capture_latch;
  if (latch == nullptr) stop_with_capture();
  SetLatch(latch);
}

template <class Item>
std::span<const Item> items_in(std::span<const char> bytes) {
  return {reinterpret_cast<const Item*>(bytes.data()), bytes.size() / sizeof(Item)};
}

template <class Item>
void append_items(std::vector<Item>& items, std::span<const char> bytes) {
  std::ranges::copy(items_in<Item>(bytes), std::back_inserter(items));
}

}  // namespace

void stop_with_capture() {
  ereport(LOG, errmsg("live_views dataflow worker is stopping because its capture worker has"));
  proc_exit(0);
}

CaptureLink::CaptureLink(shared::Lane& lane) {
  pg::call([&] {
    dsm_segment* memory = dsm_create(sizeof(capture::Segment), 0);
    dsm_pin_mapping(memory);
    auto* segment = static_cast<capture::Segment*>(dsm_segment_address(memory));
    segment->database = MyDatabaseId;
    shm_mq* requests = create_queue(segment->requests, shm_mq_set_sender);
    shm_mq* replies = create_queue(segment->replies, shm_mq_set_receiver);
    BackgroundWorkerHandle* worker = lane.is_first() ? start_capture(memory) : nullptr;
    if (!lane.is_first()) join_capture(lane, memory);
    const MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
    requests_ = shm_mq_attach(requests, memory, worker);
    replies_ = shm_mq_attach(replies, memory, worker);
    MemoryContextSwitchTo(caller);
  });
  receive_until_position();
}

void CaptureLink::decode_up_to(XLogRecPtr position) {
  if (position <= position_) return;
  send({capture::Request::Kind::decode, position});
  receive_until_position();
  position_ = position;
}

void CaptureLink::send(capture::Request request) const {
  pg::call(
      [&] { require_attached(shm_mq_send(requests_, sizeof(request), &request, false, true)); });
}

void CaptureLink::receive_until_position() {
  using capture::Reply;
  for (;;) {
    Size size = 0;
    void* reply = nullptr;
    pg::call([&] { require_attached(shm_mq_receive(replies_, &size, &reply, false)); });
    note_progress();
    const auto items = std::span(static_cast<const char*>(reply), size).subspan(sizeof(Reply));
    switch (*static_cast<const Reply*>(reply)) {
      case Reply::position: return;
      case Reply::invalidations: append_items(backlog_.invalidations, items); break;
      case Reply::overflows: append_items(backlog_.overflows, items); break;
      case Reply::rows: backlog_.add(items_in<capture::RowRun>(items));
    }
  }
}

void CaptureLink::take(const SnapshotData& snapshot,
                       const std::function<void(const capture::RowRun&)>& visit) {
  std::erase_if(backlog_.invalidations, [&](capture::Invalidation& invalidation) {
    if (!shared::sees(snapshot, invalidation.transaction)) return false;
    pg::call([&] { LocalExecuteInvalidationMessage(&invalidation.message); });
    return true;
  });
  std::erase_if(backlog_.runs, [&](const capture::RowRun& run) {
    if (!shared::sees(snapshot, run.transaction)) return false;
    // A commit from before its table was followed can arrive late. Loads have already seen it.
    if (!shared::sees(previous_.get(), run.transaction)) visit(run);
    return true;
  });
  backlog_.release_spare_memory();
  previous_.assign(snapshot);
}

}  // namespace live_views::worker
