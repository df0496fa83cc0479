#pragma once

#include <map>
#include <span>
#include <vector>

#include "capture/protocol.hpp"

namespace live_views::capture {

/// Past this many runs of one table, reading the table again is no slower, and takes no memory.
inline constexpr std::size_t kMaxRuns = 2'000'000;

/// What has been decoded for one dataflow worker, and waits for its step.
struct Backlog {
  std::vector<RowRun> runs;
  std::vector<Invalidation> invalidations;
  /// The files whose changes were too many to keep.
  std::vector<pg::FileId> overflows;

  void add(std::span<const RowRun> more) {
    runs.insert(runs.end(), more.begin(), more.end());
    if (runs.size() > kMaxRuns) drop_largest_file();
  }

  void release_spare_memory() {
    if (runs.empty() && runs.capacity() > kMaxRuns / 16) runs.shrink_to_fit();
  }

 private:
  void drop_largest_file() {
    std::map<pg::FileId, std::size_t> counts;
    for (const RowRun& run : runs) ++counts[run.file];
    const pg::FileId largest =
        std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
    std::erase_if(runs, [&](const RowRun& run) { return run.file == largest; });
    overflows.push_back(largest);
  }
};

}  // namespace live_views::capture
