// live-views doctor: checks a server's set-up, and says what to change.

#include <array>

#include "cli/client/connection.hpp"
#include "cli/client/text.hpp"
#include "cli/commands.hpp"

namespace live_views::cli {
namespace {

enum class Needs { nothing, monitoring, extension };

struct Check {
  const char* subject;
  /// Returns a row for each fault: what is wrong, and what to do.
  const char* faults;
  Needs needs = Needs::nothing;
};

constexpr std::array<Check, 12> kChecks = {{
    {"the server's version", R"(
      SELECT 'it is ' || current_setting('server_version'), 'Use PostgreSQL 15 or later.'
      WHERE current_setting('server_version_num')::int < 150000)"},
    {"the extension's files", R"(
      SELECT 'they are not installed', 'Run "make install" on the server, with its pg_config.'
      WHERE NOT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'live_views'))"},
    {"shared_preload_libraries", R"(
      SELECT 'live_views is not loaded',
             coalesce(
               (SELECT format('Add "%s = %L" to postgresql.conf and restart the server.', name,
                              concat_ws(', ', nullif(setting, ''), 'live_views'))
                FROM pg_settings WHERE name = 'shared_preload_libraries'),
               'Add live_views to it in postgresql.conf and restart the server.')
      WHERE NOT EXISTS (SELECT FROM pg_settings WHERE name = 'live_views.max_staleness'))"},
    {"wal_level", R"(
      SELECT 'it is ' || setting,
             'Add "wal_level = logical" to postgresql.conf and restart the server.'
      FROM pg_settings WHERE name = 'wal_level' AND setting <> 'logical')"},
    {"output_plugin_libraries", R"(
      SELECT 'it lacks live_views',
             format('Add "output_plugin_libraries = %L" to postgresql.conf and reload it.',
                    concat_ws(', ', nullif(plugins, ''), 'live_views'))
      FROM current_setting('output_plugin_libraries', true) AS plugins
      WHERE plugins !~ '(^|,)\s*"?live_views"?\s*(,|$)')",
     Needs::monitoring},
    {"old_snapshot_threshold", R"(
      SELECT 'it is on',
             'Add "old_snapshot_threshold = -1" to postgresql.conf and restart the server.'
      FROM pg_settings WHERE name = 'old_snapshot_threshold' AND setting <> '-1')"},
    {"max_worker_processes", R"(
      SELECT format('it is %s, and %s are needed', allowed, needed),
             format('Add "max_worker_processes = %s" to postgresql.conf and restart the server.',
                    needed + 4)
      FROM (SELECT current_setting('max_worker_processes')::int AS allowed,
                   3 + count(*) FILTER (WHERE backend_type <> 'live_views launcher' AND NOT (
                     backend_type LIKE 'live_views %' AND datname = current_database())) AS needed
            FROM pg_stat_activity
            WHERE backend_type !~ ('^(client backend|autovacuum .*|background writer|checkpointer'
                                   '|wal.*|archiver|startup|parallel worker|io worker|slotsync.*)$')
           ) AS workers
      WHERE allowed < needed)",
     Needs::monitoring},
    {"max_replication_slots", R"(
      SELECT 'no slot is free',
             format('Add "max_replication_slots = %s" to postgresql.conf and restart the server.',
                    count(*) + 4)
      FROM pg_replication_slots
      WHERE (plugin, database) IS DISTINCT FROM ('live_views'::name, current_database())
      HAVING count(*) >= current_setting('max_replication_slots')::int)"},
    {"autovacuum", R"(
      SELECT 'it is off, so views and the log of their changes grow without bound',
             'Add "autovacuum = on" and "track_counts = on" to postgresql.conf and reload it.'
      WHERE NOT (current_setting('autovacuum')::bool AND current_setting('track_counts')::bool))"},
    {"the extension in this database", R"(
      SELECT 'it has not been created', 'Run "CREATE EXTENSION live_views" as a superuser.'
      WHERE NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'live_views'))"},
    {"live views", R"(
      SELECT concat(view, ' is in state "', state, '"', ': ' || error),
             CASE state WHEN 'unpopulated' THEN format('Run "REFRESH LIVE VIEW %s".', view)
                        WHEN 'paused' THEN format('Call live_views.resume(%L).', view)
                        ELSE 'Remove the cause, and the view recovers by itself.' END
      FROM live_views.status WHERE error IS NOT NULL OR state IN ('error', 'unpopulated', 'paused')
      ORDER BY view::text)",
     Needs::extension},
    {"subscribers and listeners", R"(
      SELECT format('subscription "%s" has lost its place: its %s', name, error),
             format('Remove it with live_views.drop_subscription(%L), and start anew.', name)
      FROM live_views.subscriptions WHERE state = 'lost'
      UNION ALL
      SELECT 'the queue of notifications is over half full',
             'End the session that has run LISTEN and stays in a transaction.'
      WHERE pg_notification_queue_usage() > 0.5)",
     Needs::extension},
}};

/// Returns whether there is nothing to fix.
bool run_check(Connection& connection, const Check& check) {
  const std::string subject = check.subject;
  const Result faults = connection.execute(check.faults);
  if (faults.rows() == 0) print("ok       " + subject + "\n");
  for (int row = 0; row < faults.rows(); ++row) {
    print("FIX      " + subject + ": " + printable(faults.at(row, 0)) + "\n         " +
          printable(faults.at(row, 1)) + "\n");
  }
  return faults.rows() == 0;
}

int examine(const Arguments& arguments) {
  Connection connection(arguments);
  const Result abilities = connection.execute(R"(
    SELECT pg_has_role('pg_monitor', 'usage'),
           EXISTS (SELECT FROM pg_extension, pg_settings
                   WHERE extname = 'live_views' AND name = 'live_views.max_staleness'))");
  bool healthy = true;
  for (const Check& check : kChecks) {
    if (check.needs == Needs::monitoring && abilities.at(0, 0) != "t") {
      print("skipped  " + std::string(check.subject) + ": it takes a member of pg_monitor\n");
    } else if (check.needs != Needs::extension || abilities.at(0, 1) == "t") {
      healthy = run_check(connection, check) && healthy;
    }
  }
  return healthy ? kSuccess : kFailure;
}

}  // namespace

Command doctor_command() {
  return {"doctor", {}, "check a server's set-up, and print what to change", {}, examine};
}

}  // namespace live_views::cli
