#include "worker/progress.hpp"

#include "shared/options.hpp"
#include "worker/stall_watch.hpp"

extern "C" {
#include "utils/timeout.h"
}

namespace live_views::worker {
namespace {

constexpr int kGrainMilliseconds = 100;

TimestampTz armed_at = 0;

}  // namespace

void note_progress() {
  StallWatch::note_progress();
  const TimestampTz now = GetCurrentTimestamp();
  if (now - armed_at < milliseconds(kGrainMilliseconds)) return;
  shared::own_lane->heartbeat = armed_at = now;
  enable_timeout_after(STATEMENT_TIMEOUT, shared::options.timeout + kGrainMilliseconds);
}

void note_waiting() {
  disable_timeout(STATEMENT_TIMEOUT, false);
  armed_at = 0;
}

}  // namespace live_views::worker
