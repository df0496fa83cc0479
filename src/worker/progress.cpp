#include "worker/progress.hpp"

#include "shared/options.hpp"

extern "C" {
#include "utils/timeout.h"
}

namespace live_views::worker {
namespace {

constexpr int kGrainMilliseconds = 100;

shared::Database* reported_database = nullptr;
TimestampTz armed_at = 0;

}  // namespace

void report_progress_to(shared::Database& database) { reported_database = &database; }

void note_progress() {
  const TimestampTz now = GetCurrentTimestamp();
  if (now - armed_at < milliseconds(kGrainMilliseconds)) return;
  reported_database->heartbeat = armed_at = now;
  enable_timeout_after(STATEMENT_TIMEOUT, shared::options.timeout + kGrainMilliseconds);
}

void note_waiting() {
  disable_timeout(STATEMENT_TIMEOUT, false);
  armed_at = 0;
}

}  // namespace live_views::worker
