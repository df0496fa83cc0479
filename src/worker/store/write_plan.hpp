#pragma once

#include "engine/delta.hpp"
#include "worker/store/heap_writer.hpp"

namespace live_views::worker {

/// The writes that apply a netted change to a heap. A removal and an arrival with the same indexed
/// columns become an update, which can stay on its page and leave the indexes alone.
class WritePlan {
 public:
  using List = std::vector<Write, engine::Allocator<Write, engine::Pool::scratch>>;

  WritePlan(const engine::Delta& changes, const engine::Columns& indexed);

  /// The caller finds their TIDs, and then asks for the writes.
  List& removals() { return removals_; }
  Writes pair_up();
  /// With their new TIDs, once they are written.
  const List& arrivals() const { return arrivals_; }

 private:
  List removals_;
  List arrivals_;
};

}  // namespace live_views::worker
