#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace live_views::worker {

/// A moment or a duration in microseconds, as the server's `TimestampTz`.
using Time = std::int64_t;

inline constexpr Time kNever = std::numeric_limits<Time>::max();
inline constexpr Time milliseconds(std::int64_t count) { return count * 1000; }
inline constexpr Time seconds(std::int64_t count) { return milliseconds(count * 1000); }

/// Keeps work that is expensive, or that fails, from being repeated too soon.
class Backoff {
 public:
  Backoff() = default;
  /// No wait exceeds `longest`. Failures are forgotten `memory` after the end of the last wait.
  Backoff(Time longest, Time memory) : longest_(longest), memory_(memory) {}

  void wait(Time now, Time delay) { until_ = now + std::min(delay, longest_); }
  /// After work that cannot be done in slices, so that it does not starve other views.
  void rest(Time now, Time took) { wait(now, 3 * took); }
  /// Waits at least `least`, and twice as long as after the last failure.
  void fail(Time now, Time least) {
    delay_ = std::min(std::max(has_failed_lately(now) ? 2 * delay_ : 0, least), longest_);
    wait(now, delay_);
  }
  /// Ends the wait, and forgets the failures.
  void reset() { until_ = delay_ = 0; }

  Time until() const { return until_; }
  bool is_over(Time now) const { return now >= until_; }
  bool has_failed_lately(Time now) const { return delay_ != 0 && now < until_ + memory_; }
  /// The wait after the last failure.
  Time delay() const { return delay_; }

 private:
  Time longest_ = seconds(60);
  Time memory_ = seconds(600);
  Time until_ = 0;
  Time delay_ = 0;
};

}  // namespace live_views::worker
