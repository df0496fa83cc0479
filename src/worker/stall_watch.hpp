#pragma once

namespace live_views::worker {

/// While one is on, work that holds up the lane's other views is cancelled long before
/// `live_views.timeout`, so that its view can go on in the slow lane. The innermost one counts.
class StallWatch {
 public:
  explicit StallWatch(bool on);
  StallWatch(const StallWatch&) = delete;
  StallWatch& operator=(const StallWatch&) = delete;
  ~StallWatch();

  /// Once, as the worker starts. May raise.
  static void install();
  /// Comes before each step.
  static void reset();
  static void note_progress();
  /// Operators are passing rows, which earns them more time.
  static void note_rows();
  /// Since the step began.
  static bool has_cancelled();

 private:
  bool was_on_;
};

}  // namespace live_views::worker
