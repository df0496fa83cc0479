#include "connect/core/source.hpp"

#include <utility>

#include "cli/client/signals.hpp"
#include "cli/client/text.hpp"
#include "connect/format/json.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

constexpr std::size_t kBatchBytes = 12 << 20;

// Returns no row once a later run has begun, or the name means another table.
constexpr const char* kStoreProgress = R"(
  WITH changes AS (
    SELECT * FROM jsonb_to_recordset($8) AS change (stream text, position bigint, detail jsonb)),
  dropped AS (
    DELETE FROM live_views.own_source_positions
    WHERE target = $1::oid AND name = $2
      AND stream IN (SELECT stream FROM changes WHERE position IS NULL)),
  stored AS (
    INSERT INTO live_views.own_source_positions
    SELECT $1::oid, $2, * FROM changes WHERE position IS NOT NULL
    ON CONFLICT (target, name, stream)
    DO UPDATE SET position = excluded.position, detail = excluded.detail)
  UPDATE live_views.source_runs
  SET rows = rows + $5, rejected = rejected + $6, behind = $7::bigint, error = NULL,
      caught_up_at = CASE WHEN 0 IN (behind, $7::bigint) THEN now() ELSE caught_up_at END
  WHERE target = $1::oid AND name = $2 AND run = $3 AND target = to_regclass($4)
  RETURNING run)";

/// Deadlocks, lack of resources, lock timeouts, and a standby that may be promoted.
bool may_pass(const cli::DatabaseError& error) {
  const std::string& code = error.sqlstate();
  return code.starts_with("40") || code.starts_with("53") || code == "55P03" || code == "25006";
}

std::string open_dead_letter_table(cli::Connection& db, const std::string& name) {
  if (auto table = Table::find(db, name)) return table->identifier;
  return Table::create(db, name,
                       {{"rejected_at", "timestamptz NOT NULL DEFAULT now()"},
                        {"source", "text NOT NULL"},
                        {"stream", "text NOT NULL"},
                        {"position", "bigint NOT NULL"},
                        {"record", "bytea NOT NULL"},
                        {"error", "text NOT NULL"}},
                       {})
      .identifier;
}

void reconnect_when_possible(cli::Connection& db) {
  try {
    db.reconnect();
  } catch (const cli::ConnectionError& error) {
    db.recover(error);
  }
}

}  // namespace

bool Ticker::tick() {
  auto now = std::chrono::steady_clock::now();
  if (now < next_) return false;
  next_ = now + period_;
  return true;
}

Source::Source(cli::Connection& db, const cli::Arguments& arguments, const SourceKind& kind)
    : db_(db),
      arguments_(arguments),
      kind_(kind),
      name_(arguments.value("name").value_or(kind.default_source_name)),
      transaction_(db) {}

std::string Source::start_run(const std::string& oid) {
  return db_.execute("SELECT live_views.start_source($1::oid, $2, $3)", {oid, name_, kind_.name})
      .text(0, 0);
}

Loader& Source::open(Table table, std::vector<std::string> key) {
  for (const auto& [loader, run] : runs_) {
    if (loader.table().oid != table.oid) continue;
    throw cli::UsageError("table " + table.identifier + " would be filled twice");
  }
  if (runs_.empty()) {
    // Whoever is told that rows have been taken may delete them upstream.
    db_.execute(
        "SELECT set_config('synchronous_commit', 'local', false)"
        " WHERE current_setting('synchronous_commit') = 'off'");
    db_.execute("SET jit = off");
    db_.execute("SELECT live_views.forget_dropped_sources()");
  }
  std::string run = start_run(table.oid);
  cli::Result rows = db_.execute(
      "SELECT stream, position, detail FROM live_views.source_positions"
      " WHERE target = $1::oid AND name = $2",
      {table.oid, name_});
  std::map<std::string, Position> stored;
  for (int i = 0; i < rows.rows(); ++i) {
    stored[rows.text(i, 0)] = {parse_number(rows.at(i, 1)).value(), rows.text(i, 2)};
  }
  if (runs_.empty()) positions_ = stored;
  if (positions_ != stored) positions_.clear();
  if ((arguments_.has("retain") || arguments_.has("retain-by")) && !table.columns.empty()) {
    expiries_.push_back(expiry_statement(table));
  }

  LoadOptions options{name_, kind_.record_unit, std::move(key), {}};
  if (auto name = arguments_.value("dead-letter")) {
    options.dead_letter_table = open_dead_letter_table(db_, *name);
  }
  Loader& loader =
      runs_
          .emplace_back(std::piecewise_construct,
                        std::forward_as_tuple(db_, transaction_, std::move(table), options),
                        std::forward_as_tuple(run))
          .first;
  loader.encoder().skip_unknown_fields = arguments_.has("skip-unknown-fields");
  if (!stored.empty()) loaded_.insert(&loader);
  return loader;
}

void Source::close_tables() {
  commit(behind_.value_or(0));
  runs_.clear();
  loaded_.clear();
}

std::string Source::expiry_statement(const Table& table) {
  std::string period = db_.quote_literal(arguments_.required("retain")) + "::interval";
  // PostgreSQL reads a bare number as seconds.
  if (is_json_number(trim(arguments_.required("retain"))) ||
      db_.execute("SELECT " + period + " > '0'").at(0, 0) != "t") {
    throw cli::UsageError("--retain takes a positive interval with its unit, such as '7 days'");
  }
  std::string statement =
      concat("DELETE FROM ", table.identifier, " WHERE ",
             table.columns[table.index_of(arguments_.required("retain-by"))].identifier,
             " < now() - ", period);
  db_.execute("EXPLAIN " + statement);
  return statement;
}

void Source::set_position(const std::string& stream, Position position) {
  auto [stored, is_new] = positions_.try_emplace(stream);
  if (is_new || stored->second != position) moved_.insert(stream);
  stored->second = std::move(position);
}

void Source::drop_position(const std::string& stream) {
  moved_.insert(stream);
  positions_.erase(stream);
}

void Source::drop_all_positions() {
  positions_.clear();
  for (auto& [loader, run] : runs_) {
    transaction().execute(
        "DELETE FROM live_views.own_source_positions WHERE target = $1::oid AND name = $2",
        {loader.table().oid, name_});
  }
}

bool Source::is_batch_full() const {
  std::size_t bytes = 0;
  for (const auto& [loader, run] : runs_) bytes += loader.counts.bytes;
  return bytes >= kBatchBytes;
}

void Source::store(Loader& loader, const std::string& run, std::int64_t behind) {
  std::vector<std::string> changes;
  for (const std::string& stream : moved_) {
    std::string& change = changes.emplace_back("{\"stream\":" + json_string(stream));
    if (auto found = positions_.find(stream); found != positions_.end()) {
      change += concat(",\"position\":", format_number(found->second.offset),
                       ",\"detail\":", found->second.detail);
    }
    change += '}';
  }
  const Table& table = loader.table();
  cli::Result current = transaction().execute(
      kStoreProgress, {table.oid, name_, run, table.identifier, format_number(loader.counts.rows),
                       format_number(loader.counts.rejected), format_number(behind),
                       '[' + join(changes, ",") + ']'});
  if (current.rows() == 0) {
    throw std::runtime_error("table " + table.identifier +
                             " was replaced, or another run has taken over its source");
  }
}

void Source::commit(std::int64_t behind) {
  bool must_expire = !expiries_.empty() && expiry_due_.tick();
  bool has_changed = must_expire || !moved_.empty() || behind != behind_;
  for (auto& [loader, run] : runs_) has_changed |= loader.counts.bytes > 0;
  if (runs_.empty() || !(has_changed || transaction_.is_open())) return;
  for (auto& [loader, run] : runs_) loader.flush();
  for (auto& [loader, run] : runs_) store(loader, run, behind);
  for (const std::string& statement : expiries_) {
    if (must_expire) transaction().execute(statement);
  }
  transaction_.commit();
  for (auto& [loader, run] : runs_) {
    totals_.rows += loader.counts.rows;
    totals_.rejected += loader.counts.rejected;
    loader.counts = {};
    loaded_.insert(&loader);
  }
  moved_.clear();
  if (behind == 0 || behind_ == 0) caught_up_at_ = std::chrono::steady_clock::now();
  behind_ = behind;
  show_progress(behind);
}

void Source::roll_back() {
  for (auto& [loader, run] : runs_) loader.discard();
  transaction_.roll_back();
}

void Source::show_progress(std::optional<std::int64_t> behind) {
  cli::check_for_stop();
  bool is_long = std::chrono::steady_clock::now() - caught_up_at_ > std::chrono::seconds(2);
  if (!is_long || !progress_due_.tick()) return;
  std::int64_t rows = totals_.rows;
  for (const auto& [loader, run] : runs_) rows += loader.counts.rows;
  cli::report(
      concat(format_number(rows), " rows so far",
             behind ? concat(", ", format_number(*behind), " ", kind_.lag_unit, " to go") : ""));
}

void Source::show_totals() const {
  cli::report(concat(format_number(totals_.rows), totals_.rows == 1 ? " row" : " rows", " loaded",
                     totals_.rejected > 0 ? concat(", ", format_number(totals_.rejected),
                                                   " in the dead-letter table")
                                          : ""));
}

void Source::record_failure(const std::string& message, std::set<std::string>& tables) {
  try {
    roll_back();
    std::map<std::string, std::string> runs;
    for (const auto& [loader, run] : runs_) runs[*tables.insert(loader.table().oid).first] = run;
    for (const std::string& oid : tables) {
      db_.execute("UPDATE live_views.source_runs SET error = $1 WHERE run = $2",
                  {printable_lines(message), runs.contains(oid) ? runs[oid] : start_run(oid)});
    }
  } catch (const std::runtime_error& error) {
    cli::report(concat("could not record the failure: ", error.what()));
  }
}

std::vector<cli::Option> source_options() {
  return {{"name", "NAME", "the name under which the position is kept"},
          {"skip-unknown-fields", "", "ignore fields for which the table has no column"},
          {"dead-letter", "TABLE", "put bad records there and go on, instead of stopping"},
          {"retain", "INTERVAL", "delete rows once they are older than this"},
          {"retain-by", "COLUMN", "the date or time that gives a row's age"}};
}

int run_source(const cli::Arguments& arguments, const SourceKind& kind,
               const std::function<void(Source&)>& attempt) {
  constexpr cli::Milliseconds kShortestPause(100);
  constexpr cli::Milliseconds kLongestPause(5000);
  cli::Connection db(arguments);
  bool had_contact = false;
  std::set<std::string> tables;
  for (auto pause = kShortestPause;; pause = std::min(2 * pause, kLongestPause)) {
    Source source(db, arguments, kind);
    try {
      attempt(source);
      source.show_totals();
      return cli::kSuccess;
    } catch (const cli::ConnectionError& error) {
      db.recover(error);
      had_contact |= source.has_contact();
      continue;
    } catch (const std::runtime_error& error) {
      source.record_failure(error.what(), tables);
      had_contact |= source.has_contact();
      const auto* failure = dynamic_cast<const cli::DatabaseError*>(&error);
      bool is_lost = dynamic_cast<const UpstreamLost*>(&error) != nullptr;
      if (!(is_lost && had_contact) && !(failure && may_pass(*failure))) throw;
      cli::report(concat(error.what(), "\nTrying again."));
    }
    if (source.has_committed()) pause = kShortestPause;
    cli::pause_for(pause);
    reconnect_when_possible(db);
  }
}

}  // namespace live_views::connect
