#pragma once

// Which lane has which view. The first lane finds every view, and hands on those that belong
// elsewhere. Views that read one another share a lane, which they reach by only ever moving to a
// later one. The functions take the shared state's lock unless they say otherwise.

#include <vector>

#include "shared/state.hpp"

namespace live_views::worker::placement {

/// What placement needs to know of one of this lane's views.
struct Candidate {
  Oid view;
  /// Its tables, if it has just been analyzed for the first time. Otherwise null.
  const shared::CounterSet* tables;
  std::vector<Oid> inner_views;
  bool is_slow;
};

/// The views that have been handed to this lane, now or earlier.
std::vector<Oid> own_views();
/// Returns those of the candidates that are to leave.
std::vector<Oid> choose_leavers(const std::vector<Candidate>& candidates);
/// Once this lane's last write to the view has committed. The caller holds the lock.
void hand_over(Oid view);

/// Whether a view that stalls this lane has somewhere else to go.
bool has_slow_lane();
/// For the launcher: gives the views of a lane that cannot be started back to the first.
void abandon(shared::Lane& lane);

}  // namespace live_views::worker::placement
