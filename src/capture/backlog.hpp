#pragma once

#include <map>
#include <span>
#include <vector>

#include "capture/protocol.hpp"

namespace live_views::capture {

/// Past this many runs of one table, reading the table again is no slower, and takes no memory.
inline constexpr std::size_t kMaxRuns = 2'000'000;

/// Changes that have been decoded, and wait for a commit or for a step.
struct Backlog {
  std::vector<RowRun> runs;
  std::vector<Invalidation> invalidations;
  /// The files whose changes were too many to keep.
  std::vector<pg::FileId> overflows;

  void add(std::span<const RowRun> more) {
    runs.insert(runs.end(), more.begin(), more.end());
    if (runs.size() > kMaxRuns) drop(largest_file());
  }

  bool has_overflowed(pg::FileId file) const {
    return std::ranges::find(overflows, file) != overflows.end();
  }

  pg::FileId largest_file() const {
    std::map<pg::FileId, std::size_t> counts;
    for (const RowRun& run : runs) ++counts[run.file];
    return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })
        ->first;
  }

  /// Returns how many runs it had.
  std::size_t drop(pg::FileId file) {
    overflows.push_back(file);
    return std::erase_if(runs, [&](const RowRun& run) { return run.file == file; });
  }

  void release_spare_memory() {
    constexpr std::size_t kKept = kMaxRuns / 16;
    if (runs.empty() && runs.capacity() > kKept) runs.shrink_to_fit();
    if (invalidations.empty() && invalidations.capacity() > kKept) invalidations.shrink_to_fit();
  }
};

}  // namespace live_views::capture
