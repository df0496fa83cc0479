#include "worker/launch/placement.hpp"

#include "pg/guard.hpp"
#include "shared/options.hpp"
#include "worker/step/watchdog.hpp"

namespace live_views::worker::placement {
namespace {

using shared::Lane;
using shared::own_lane;

/// After a lane has found no free process, views stay where they are for this long.
constexpr TimestampTz kNoFreeWorker = milliseconds(600'000);

bool lacks_workers() {
  return GetCurrentTimestamp() - own_lane->database->no_free_worker_at < kNoFreeWorker;
}

/// Views of the same tables go together, so that they can share operators. Others are spread.
class Spread {
 public:
  Spread() {
    shared::for_each_view(MyDatabaseId, [&](const shared::View& view) {
      if (!view.status.counters.empty()) note(view.destination, view.status.counters);
    });
  }

  uint8 choose(const shared::CounterSet& tables) {
    const std::span loads(loads_.data(), shared::options.max_workers);
    auto chosen =
        std::ranges::find_if(loads, [&](auto& load) { return load.tables.overlaps(tables); });
    if (chosen == loads.end()) chosen = std::ranges::min_element(loads, {}, &Load::views);
    const auto lane = static_cast<uint8>(chosen - loads.begin());
    note(lane, tables);
    return lane;
  }

 private:
  struct Load {
    shared::CounterSet tables;
    int views = 0;
  };

  void note(uint8 lane, const shared::CounterSet& tables) {
    loads_[lane].tables.add(tables);
    ++loads_[lane].views;
  }

  std::array<Load, shared::kMostWorkers + 1> loads_;
};

uint8 destination_of(Oid view) {
  const shared::View* found = shared::find_view(view);
  return found == nullptr ? 0 : found->destination;
}

/// Returns whether that is news.
bool send(Oid oid, uint8 lane) {
  if (destination_of(oid) >= lane) return false;
  shared::View* view = shared::add_view(oid);
  if (view == nullptr) return false;
  view->destination = lane;
  if (view->lane != own_lane->number) own_lane->database->lanes[view->lane].announce_moves();
  return true;
}

void spread_new_views(const std::vector<Candidate>& candidates) {
  const auto is_new = [](const Candidate& candidate) {
    return candidate.tables != nullptr && candidate.inner_views.empty();
  };
  if (shared::options.max_workers == 1 || lacks_workers() ||
      std::ranges::none_of(candidates, is_new))
    return;
  Spread spread;
  for (const Candidate& candidate : candidates) {
    if (!is_new(candidate)) continue;
    send(candidate.view, spread.choose(*candidate.tables));
    if (shared::View* view = shared::find_view(candidate.view)) {
      view->status.counters.add(*candidate.tables);
    }
  }
}

/// Returns whether any view has got a new destination.
bool keep_together(const std::vector<Candidate>& candidates) {
  bool moved = false;
  for (const Candidate& candidate : candidates) {
    for (const Oid inner : candidate.inner_views) {
      moved = send(candidate.view, destination_of(inner)) || moved;
      moved = send(inner, destination_of(candidate.view)) || moved;
    }
  }
  return moved;
}

void assign(shared::View& view, Lane& lane) {
  view.lane = view.destination = lane.number;
  view.start_anew();
  lane.has_views = true;
  lane.announce_moves();
}

}  // namespace

std::vector<Oid> own_views() {
  std::vector<Oid> views;
  views.reserve(shared::options.max_views);  // Nothing may throw under the lock.
  LWLockAcquire(shared::lock(), LW_SHARED);
  shared::for_each_view(MyDatabaseId, [&](const shared::View& view) {
    if (view.lane == own_lane->number) views.push_back(view.key.view);
  });
  LWLockRelease(shared::lock());
  return views;
}

std::vector<Oid> choose_leavers(const std::vector<Candidate>& candidates) {
  std::vector<Oid> leavers;
  leavers.reserve(candidates.size());
  LWLockAcquire(shared::lock(), LW_EXCLUSIVE);
  spread_new_views(candidates);
  for (const Candidate& candidate : candidates) {
    if (candidate.is_slow) send(candidate.view, own_lane->database->slow_lane().number);
  }
  while (keep_together(candidates)) {
  }
  for (const Candidate& candidate : candidates) {
    if (destination_of(candidate.view) > own_lane->number) leavers.push_back(candidate.view);
  }
  LWLockRelease(shared::lock());
  return leavers;
}

void hand_over(Oid view) {
  if (shared::View* found = shared::find_view(view)) {
    assign(*found, own_lane->database->lanes[found->destination]);
  }
}

bool has_slow_lane() { return own_lane != &own_lane->database->slow_lane() && !lacks_workers(); }

void abandon(Lane& lane) {
  shared::Database& database = *lane.database;
  LWLockAcquire(shared::lock(), LW_EXCLUSIVE);
  database.no_free_worker_at = GetCurrentTimestamp();
  lane.has_views = false;
  shared::for_each_view(database.oid, [&](shared::View& view) {
    if (view.lane != lane.number) return;
    assign(view, database.lanes[view.destination == lane.number ? 0 : view.destination]);
  });
  // Others may have views that read these.
  for (Lane& other : database.lanes) {
    if (other.latch != nullptr) other.announce_moves();
  }
  LWLockRelease(shared::lock());
}

}  // namespace live_views::worker::placement
