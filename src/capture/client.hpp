#pragma once

#include <optional>

#include "capture/backlog.hpp"
#include "shared/database.hpp"

namespace live_views::capture {

/// The capture worker's end of the queues to one dataflow worker. It sends only while that waits
/// for a position, so that one which is busy holds up no other. Its methods may raise and throw.
class Client {
 public:
  Client(shared::Lane& lane, dsm_segment* memory);

  shared::Lane& lane() const { return *lane_; }
  /// The dataflow worker has ended.
  bool is_gone() const { return gone_; }
  void detach() const;

  /// Returns the next request to watch or unwatch, and notes those to decode.
  std::optional<Request> receive();
  /// Invalid unless it waits.
  XLogRecPtr awaited_position() const { return awaited_; }

  void add(const RowRun& run);
  void add(const Invalidation& invalidation);
  void add_overflow(pg::FileId file) { backlog_.overflows.push_back(file); }
  /// Sends all that it has, and ends the wait.
  void send_position(XLogRecPtr position);

 private:
  template <class Item>
  void send(Reply kind, std::vector<Item>& items);
  void send_bytes(Reply kind, const void* data, std::size_t size);

  shared::Lane* lane_;
  dsm_segment* memory_;
  shm_mq_handle* requests_;
  shm_mq_handle* replies_;
  XLogRecPtr awaited_ = InvalidXLogRecPtr;
  bool gone_ = false;
  Backlog backlog_;
};

}  // namespace live_views::capture
