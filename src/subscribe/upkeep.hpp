#pragma once

#include <map>
#include <vector>

#include "subscribe/change_log.hpp"

namespace live_views::subscribe {

/// Starts, trims and ends the logs of one dataflow worker's views.
class Upkeep {
 public:
  /// Runs in a transaction of its own, and waits for no view. Returns the milliseconds until it
  /// should run again. May raise, and may throw.
  long run();
  /// After that transaction has ended.
  void finish(bool committed);
  void search_soon() { next_search_ = 0; }
  void note_logged(StreamId stream) { trimmed_.try_emplace(stream); }

 private:
  void start_wanted_logs(const ChangeLog& log);
  void find_unknown_logs(const ChangeLog& log);
  void trim(const ChangeLog& log, StreamId stream, const List* subscriptions);
  void forget_idle_streams() const;
  void run_again_within(long milliseconds) { pause_ = std::min(pause_, milliseconds); }

  /// For each stream that may have a log, a step up to which nothing is left. Starting there spares
  /// the index's dead entries.
  std::map<StreamId, Step> trimmed_;
  std::map<StreamId, Step> trimmed_now_;
  std::vector<Oid> started_;
  TimestampTz next_search_ = 0;
  long pause_ = 0;
  TimestampTz now_ = 0;
};

}  // namespace live_views::subscribe
