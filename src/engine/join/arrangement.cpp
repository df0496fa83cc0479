#include "engine/join/arrangement.hpp"

namespace live_views::engine {

void consolidate_if_mixed(Delta& changes) {
  bool adds = false;
  bool removes = false;
  for (const Change change : changes) (change.weight > 0 ? adds : removes) = true;
  if (adds && removes) changes.consolidate();
}

void MemoryArrangement::step(Delta& output) {
  was_empty_ = index_->empty();
  output.append(input(0).output());
  // An update of columns that were projected away stops here, before a join multiplies it.
  consolidate_if_mixed(output);
  for (const auto [row, weight] : output) {
    poll_interrupts();
    index_->add(row, weight);
  }
}

}  // namespace live_views::engine
