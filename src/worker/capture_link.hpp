#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "capture/protocol.hpp"
#include "worker/owned_snapshot.hpp"

namespace live_views::worker {

using RowRuns = std::vector<capture::RowRun>;

/// Past this many runs of one table, reading the table again is no slower, and takes no memory.
inline constexpr std::size_t kMaxRuns = 2'000'000;

[[noreturn]] void stop_with_capture();

/// Starts the capture worker, and holds what it has decoded until a snapshot sees it.
class CaptureLink {
 public:
  /// Returns once decoding has started, which waits for the transactions that are running.
  CaptureLink();

  /// Each takes effect after what has been decoded so far.
  void watch(pg::FileId file) const { send({capture::Request::Kind::watch, file}); }
  void unwatch(pg::FileId file) const { send({capture::Request::Kind::unwatch, file}); }

  /// Receives all commits up to a position that has been flushed.
  void decode_up_to(XLogRecPtr position);

  /// Hands over the changes of transactions that this snapshot sees and the previous one did not,
  /// and runs their cache invalidations. Those of the server itself may come a moment later.
  void take(const SnapshotData& snapshot, const std::function<void(const capture::RowRun&)>& visit);
  /// The files whose changes were too many to keep, since the last call.
  std::vector<pg::FileId> take_overflows() { return std::exchange(overflows_, {}); }

 private:
  void send(capture::Request request) const;
  void receive_until_position();
  void drop_largest_file();

  shm_mq_handle* requests_ = nullptr;
  shm_mq_handle* replies_ = nullptr;
  XLogRecPtr position_ = InvalidXLogRecPtr;
  RowRuns runs_;
  std::vector<capture::Invalidation> invalidations_;
  std::vector<pg::FileId> overflows_;
  OwnedSnapshot previous_;
};

}  // namespace live_views::worker
