#include "shared/database.hpp"

#include "pg/compat.hpp"

namespace live_views::shared {
namespace {

void copy_text(std::span<char> target, const char* text) {
  const int room = static_cast<int>(target.size()) - 1;
  strlcpy(target.data(), text, pg_mbcliplen(text, static_cast<int>(strlen(text)), room) + 1);
}

}  // namespace

void Failure::set(int code, const char* text, const char* advice) {
  sqlstate = code;
  copy_text(message, text);
  copy_text(hint, advice);
}

void Lane::wake() const {
  if (Latch* own = latch) SetLatch(own);
}

void Lane::request_step() {
  if (!step_wanted.exchange(true)) wake();
}

void Lane::announce_moves() {
  has_moves = true;
  wake();
}

bool Lane::is_quiet(const CounterSet& watched) const {
  bool quiet = !has_uncounted_commits && database->newest_prepared == covered_prepared;
  watched.for_each([&](std::size_t index) {
    quiet = quiet && database->counters[index].begun == covered[index];
  });
  return quiet;
}

LaneSet Database::running_lanes() const {
  LaneSet running = 0;
  for (const Lane& lane : lanes) running |= lane.latch == nullptr ? 0 : lane.bit();
  return running;
}

void Database::wake_lanes() const {
  for (const Lane& lane : lanes) lane.wake();
}

void Database::request_step(LaneSet which) const {
  for (Lane& lane : lanes) {
    if ((which & lane.bit()) != 0) lane.request_step();
  }
}

bool Database::has_processes() const {
  return capture_pid != 0 ||
         std::ranges::any_of(lanes, [](const Lane& lane) { return lane.pid != 0; });
}

void Database::end_processes() const {
  for (const Lane& lane : lanes) {
    if (lane.pid != MyProcPid) pg::end_process(lane.pid);
  }
  pg::end_process(capture_pid);
}

}  // namespace live_views::shared
