#pragma once

#include <utility>

#include "pg/guard.hpp"

namespace live_views::subscribe {

/// Work between steps, in a transaction of its own. Its failure must not stop the views.
class PeriodicTask {
 public:
  explicit PeriodicTask(const char* what) : what_(what) {}

  bool has_failed() const { return last_failure_ != 0; }
  long milliseconds_left() const {
    return TimestampDifferenceMilliseconds(GetCurrentTimestamp(), due_);
  }
  void repeat_after(long pause) {
    due_ = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), pause);
  }

  /// `body` may raise, and returns the pause until the next run. Returns whether it committed.
  template <class Body>
  bool run(Body body) {
    const MemoryContext caller = CurrentMemoryContext;
    const bool committed = attempt(body);
    MemoryContextSwitchTo(caller);
    return committed;
  }

 private:
  static constexpr long kPauseAfterLockTimeout = 20;
  static constexpr long kPauseAfterFailure = 250;

  template <class Body>
  bool attempt(Body body) {
    try {
      pg::call([&] {
        StartTransactionCommand();
        PushActiveSnapshot(GetTransactionSnapshot());
        repeat_after(body());
        PopActiveSnapshot();
        CommitTransactionCommand();
      });
      last_failure_ = 0;
      return true;
    } catch (...) {
      const pg::Error error = pg::Error::from(std::current_exception());
      pg::call(AbortOutOfAnyTransaction);
      const int code = error.sqlstate();
      if (code != ERRCODE_LOCK_NOT_AVAILABLE && code != std::exchange(last_failure_, code)) {
        pg::call(
            [&] { ereport(LOG, errcode(code), errmsg("could not %s: %s", what_, error.what())); });
      }
      repeat_after(code == ERRCODE_LOCK_NOT_AVAILABLE ? kPauseAfterLockTimeout
                                                      : kPauseAfterFailure);
      return false;
    }
  }

  const char* what_;
  TimestampTz due_ = 0;
  int last_failure_ = 0;
};

}  // namespace live_views::subscribe
