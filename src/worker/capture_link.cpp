#include "worker/capture_link.hpp"

#include <map>

#include "pg/background_worker.hpp"
#include "pg/guard.hpp"
#include "shared/requirements.hpp"

namespace live_views::worker {
namespace {

template <std::size_t kSize>
shm_mq* create_queue(std::array<char, kSize>& memory, void (*set_role)(shm_mq*, PGPROC*)) {
  shm_mq* queue = shm_mq_create(memory.data(), kSize);
  set_role(queue, MyProc);
  return queue;
}

/// A capture worker that waits for a transaction would not notice that its queues are detached.
void end_capture(int /*code*/, Datum worker) {
  TerminateBackgroundWorker(reinterpret_cast<BackgroundWorkerHandle*>(DatumGetPointer(worker)));
}

void require_attached(shm_mq_result result) {
  if (result != SHM_MQ_SUCCESS) stop_with_capture();
}

template <class Item>
void append_items(std::vector<Item>& items, const char* bytes, std::size_t size) {
  const auto* first = reinterpret_cast<const Item*>(bytes);
  items.insert(items.end(), first, first + size / sizeof(Item));
}

}  // namespace

void stop_with_capture() {
  ereport(LOG, errmsg("live_views dataflow worker is stopping because its capture worker has"));
  proc_exit(0);
}

CaptureLink::CaptureLink() {
  pg::call([&] {
    dsm_segment* memory = dsm_create(sizeof(capture::Segment), 0);
    dsm_pin_mapping(memory);
    auto* segment = static_cast<capture::Segment*>(dsm_segment_address(memory));
    segment->database = MyDatabaseId;
    shm_mq* requests = create_queue(segment->requests, shm_mq_set_sender);
    shm_mq* replies = create_queue(segment->replies, shm_mq_set_receiver);
    BackgroundWorkerHandle* worker =
        pg::start_worker("capture", UInt32GetDatum(dsm_segment_handle(memory)));
    if (worker == nullptr) shared::raise_failure(shared::no_free_worker());
    before_shmem_exit(end_capture, PointerGetDatum(worker));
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
  for (;;) {
    Size size = 0;
    void* reply = nullptr;
    pg::call([&] { require_attached(shm_mq_receive(replies_, &size, &reply, false)); });
    const char* items = static_cast<const char*>(reply) + sizeof(capture::Reply);
    size -= sizeof(capture::Reply);
    switch (*static_cast<const capture::Reply*>(reply)) {
      case capture::Reply::position: return;
      case capture::Reply::invalidations: append_items(invalidations_, items, size); break;
      case capture::Reply::rows:
        append_items(runs_, items, size);
        if (runs_.size() > kMaxRuns) drop_largest_file();
    }
  }
}

void CaptureLink::drop_largest_file() {
  std::map<pg::FileId, std::size_t> counts;
  for (const capture::RowRun& run : runs_) ++counts[run.file];
  const pg::FileId largest =
      std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
  std::erase_if(runs_, [&](const capture::RowRun& run) { return run.file == largest; });
  overflows_.push_back(largest);
}

void CaptureLink::take(const SnapshotData& snapshot,
                       const std::function<void(const capture::RowRun&)>& visit) {
  std::erase_if(invalidations_, [&](capture::Invalidation& invalidation) {
    if (!shared::sees(snapshot, invalidation.transaction)) return false;
    pg::call([&] { LocalExecuteInvalidationMessage(&invalidation.message); });
    return true;
  });
  std::erase_if(runs_, [&](const capture::RowRun& run) {
    if (!shared::sees(snapshot, run.transaction)) return false;
    // A commit from before its table was followed can arrive late. Loads have already seen it.
    if (!shared::sees(previous_.get(), run.transaction)) visit(run);
    return true;
  });
  if (runs_.empty() && runs_.capacity() > kMaxRuns / 16) runs_ = RowRuns();
  previous_.assign(snapshot);
}

}  // namespace live_views::worker
