#pragma once

namespace live_views::shared {

/// The `live_views.*` settings. Times are in milliseconds.
struct Options {
  int max_staleness = 0;
  int max_read_wait = 1000;
  int refresh_interval = 0;
  int step_interval = 50;
  int timeout = 120'000;
  int memory_limit_kb = 1024 * 1024;
  int disk_limit_mb = 32 * 1024;
  int max_views = 2048;
  int max_workers = 1;
  bool keyword = true;
};

inline Options options;

inline constexpr int kMostWorkers = 16;

/// The worker steps at least this often, so that the slot lets go of the WAL and of dead rows.
/// Readers take a longer silence to mean that it is stuck.
inline constexpr int kIdleTickMilliseconds = 1000;

void define_options();

}  // namespace live_views::shared
