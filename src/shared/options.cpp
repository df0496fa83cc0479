#include "shared/options.hpp"

#include <climits>

#include "pg/postgres.hpp"

namespace live_views::shared {
namespace {

void define(const char* name, const char* description, int* value, int minimum, int maximum,
            GucContext context, int flags) {
  DefineCustomIntVariable(name, description, nullptr, value, *value, minimum, maximum, context,
                          flags, nullptr, nullptr, nullptr);
}

}  // namespace

void define_options() {
  define("live_views.max_staleness",
         "How old the rows of a live view may be. 0 is fresh, -1 reads what is stored.",
         &options.max_staleness, -1, INT_MAX, PGC_USERSET, GUC_UNIT_MS);
  define("live_views.max_read_wait",
         "How long a read waits for the worker before it runs the view's query itself.",
         &options.max_read_wait, 0, INT_MAX, PGC_USERSET, GUC_UNIT_MS);
  define("live_views.refresh_interval",
         "How often live views that are created now poll foreign tables. 0 refuses those.",
         &options.refresh_interval, 0, INT_MAX, PGC_USERSET, GUC_UNIT_MS);
  define("live_views.step_interval",
         "The pause between steps while writers are busy and no one waits.", &options.step_interval,
         0, 10'000, PGC_SIGHUP, GUC_UNIT_MS);
  define("live_views.timeout", "How long one piece of a view's maintenance may take.",
         &options.timeout, 100, INT_MAX / 2, PGC_SIGHUP, GUC_UNIT_MS);
  define("live_views.memory_limit",
         "How much operator state the workers of a database keep in memory.",
         &options.memory_limit_kb, 1024, INT_MAX, PGC_SIGHUP, GUC_UNIT_KB);
  define("live_views.disk_limit",
         "How much more operator state a worker may keep in a temporary file.",
         &options.disk_limit_mb, 0, 1024 * 1024, PGC_SIGHUP, GUC_UNIT_MB);
  define("live_views.max_views", "The most live views that the cluster maintains.",
         &options.max_views, 1, 1'000'000, PGC_POSTMASTER, 0);
  define("live_views.max_workers",
         "How many dataflow workers share out the live views of a database.", &options.max_workers,
         1, kMostWorkers, PGC_POSTMASTER, 0);
  DefineCustomBoolVariable("live_views.keyword", "Teaches the parser the words LIVE VIEW.", nullptr,
                           &options.keyword, options.keyword, PGC_POSTMASTER, 0, nullptr, nullptr,
                           nullptr);
  MarkGUCPrefixReserved("live_views");
}

}  // namespace live_views::shared
