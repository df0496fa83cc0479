#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "capture/backlog.hpp"
#include "shared/database.hpp"
#include "worker/input/owned_snapshot.hpp"

namespace live_views::worker {

using RowRuns = std::vector<capture::RowRun>;

using capture::kMaxRuns;

[[noreturn]] void stop_with_capture();

/// Holds what the capture worker has decoded until a snapshot sees it. The first lane starts that.
class CaptureLink {
 public:
  /// Returns once decoding has started.
  explicit CaptureLink(shared::Lane& lane);

  /// Each takes effect after what has been decoded so far.
  void watch(pg::FileId file) const { send({capture::Request::Kind::watch, file}); }
  void unwatch(pg::FileId file) const { send({capture::Request::Kind::unwatch, file}); }

  /// Receives all commits up to a position that has been flushed.
  void decode_up_to(XLogRecPtr position);

  /// Hands over the changes of transactions that this snapshot sees and the previous one did not,
  /// and runs their cache invalidations. Those of the server itself may come a moment later.
  void take(const SnapshotData& snapshot, const std::function<void(const capture::RowRun&)>& visit);
  /// The files whose changes were too many to keep, since the last call.
  std::vector<pg::FileId> take_overflows() { return std::exchange(backlog_.overflows, {}); }

 private:
  void send(capture::Request request) const;
  void receive_until_position();

  shm_mq_handle* requests_ = nullptr;
  shm_mq_handle* replies_ = nullptr;
  XLogRecPtr position_ = InvalidXLogRecPtr;
  capture::Backlog backlog_;
  OwnedSnapshot previous_;
};

}  // namespace live_views::worker
