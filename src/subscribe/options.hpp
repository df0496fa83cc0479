#pragma once

namespace live_views::subscribe {

struct Options {
  int log_retention_seconds = 15 * 60;
  int max_log_size_kb = 1024 * 1024;
};

inline Options options;

}  // namespace live_views::subscribe
