#pragma once

#include "worker/input/uncounted_commits.hpp"
#include "worker/joint_step.hpp"
#include "worker/views.hpp"

namespace live_views::worker {

/// Runs steps. A step is defined by its snapshot: its input is the decoded transactions that the
/// snapshot sees. Commit order in the WAL is not the order in which commits become visible.
class Stepper {
 public:
  explicit Stepper(shared::Lane& lane) : lane_(lane), capture_(lane), tables_(lane, capture_) {}

  /// Returns when the next step is due even if nothing commits.
  TimestampTz step(bool wanted);
  /// Whether some commit to a table that is followed has ended since the last step began.
  bool has_new_commits() const;

  const Views& views() const { return views_; }
  subscribe::Publisher& publisher() { return publisher_; }

 private:
  void read_counters();
  void look_at_running_transactions();
  const SnapshotData& begin();
  void catch_up_with_commits();
  void publish(const Step& step, const SnapshotData& snapshot, std::span<const TransactionId> own);

  shared::Lane& lane_;
  shared::Database& database_ = *lane_.database;
  CaptureLink capture_;
  Tables tables_;
  subscribe::Publisher publisher_;
  Views views_{tables_, publisher_};
  JointStep joint_;
  UncountedCommits uncounted_;
  /// Such a commit may be new to this step.
  bool expects_uncounted_ = true;

  /// The counters that were read just before the step's snapshot.
  shared::CounterSet counted_;
  uint64 newest_prepared_ = 0;
  TimestampTz clock_ = 0;
  TimestampTz last_duration_ = 0;
  TimestampTz decoded_at_ = 0;
  TransactionId previous_xmin_ = InvalidTransactionId;
};

}  // namespace live_views::worker
