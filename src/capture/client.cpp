#include "capture/client.hpp"

namespace live_views::capture {
namespace {

constexpr std::size_t kItemsInReply = 2048;

shm_mq_handle* attach_queue(char* memory, dsm_segment* segment,
                            void (*set_role)(shm_mq*, PGPROC*)) {
  auto* queue = reinterpret_cast<shm_mq*>(memory);
  set_role(queue, MyProc);
  return shm_mq_attach(queue, segment, nullptr);
}

}  // namespace

Client::Client(shared::Lane& lane, dsm_segment* memory) : lane_(&lane), memory_(memory) {
  auto* segment = static_cast<Segment*>(dsm_segment_address(memory));
  requests_ = attach_queue(segment->requests.data(), memory, shm_mq_set_receiver);
  replies_ = attach_queue(segment->replies.data(), memory, shm_mq_set_sender);
}

void Client::detach() const {
  shm_mq_detach(requests_);
  shm_mq_detach(replies_);
  dsm_detach(memory_);
}

std::optional<Request> Client::receive() {
  while (!gone_) {
    Size size = 0;
    void* data = nullptr;
    const shm_mq_result result = shm_mq_receive(requests_, &size, &data, true);
    gone_ = result == SHM_MQ_DETACHED;
    if (result != SHM_MQ_SUCCESS) break;
    const Request request = *static_cast<Request*>(data);
    if (request.kind != Request::Kind::decode) return request;
    awaited_ = request.argument;
  }
  return std::nullopt;
}

void Client::add(const RowRun& run) {
  backlog_.add({&run, 1});
  if (awaited_ != InvalidXLogRecPtr && backlog_.runs.size() >= kItemsInReply) {
    send(Reply::rows, backlog_.runs);
  }
}

void Client::add(const Invalidation& invalidation) {
  backlog_.invalidations.push_back(invalidation);
  if (awaited_ != InvalidXLogRecPtr && backlog_.invalidations.size() >= kItemsInReply) {
    send(Reply::invalidations, backlog_.invalidations);
  }
}

void Client::send_position(XLogRecPtr position) {
  send(Reply::rows, backlog_.runs);
  send(Reply::invalidations, backlog_.invalidations);
  send(Reply::overflows, backlog_.overflows);
  send_bytes(Reply::position, &position, sizeof(position));
  backlog_.release_spare_memory();
  awaited_ = InvalidXLogRecPtr;
}

template <class Item>
void Client::send(Reply kind, std::vector<Item>& items) {
  for (std::size_t first = 0; first < items.size(); first += kItemsInReply) {
    send_bytes(kind, &items[first], std::min(kItemsInReply, items.size() - first) * sizeof(Item));
  }
  items.clear();
}

void Client::send_bytes(Reply kind, const void* data, std::size_t size) {
  std::array<shm_mq_iovec, 2> parts = {{{reinterpret_cast<const char*>(&kind), sizeof(kind)},
                                        {static_cast<const char*>(data), size}}};
  const bool wake = kind == Reply::position;
  gone_ =
      gone_ || shm_mq_sendv(replies_, parts.data(), parts.size(), false, wake) != SHM_MQ_SUCCESS;
}

}  // namespace live_views::capture
