#pragma once

#include <chrono>
#include <list>
#include <set>

#include "connect/core/loader.hpp"
#include "connect/core/upstream.hpp"

namespace live_views::connect {

/// Whether `period` has passed since it last said so. It says so the first time.
class Ticker {
 public:
  explicit Ticker(std::chrono::milliseconds period) : period_(period) {}
  bool tick();

 private:
  std::chrono::milliseconds period_;
  std::chrono::steady_clock::time_point next_;
};

/// How far a stream has been read: a file, a partition, or a binary log.
struct Position {
  std::int64_t offset = 0;
  std::string detail = "{}";  // JSON, for the source's own use

  bool operator==(const Position&) const = default;
};

struct SourceKind {
  std::string name;
  std::string default_source_name;
  std::string record_unit;  // "line"
  std::string lag_unit;     // "bytes"
};

/// One attempt at running a source, on one session. Rows and positions commit together, so each
/// attempt starts from the stored positions, and needs nothing from the attempt before it.
class Source {
 public:
  Source(cli::Connection& db, const cli::Arguments& arguments, const SourceKind& kind);

  /// Only before rows are loaded; `transaction` serves afterwards.
  cli::Connection& db() { return db_; }
  cli::Connection& transaction() { return transaction_.claim(); }
  const std::string& name() const { return name_; }

  /// Takes the source's lock on the table, and reads its positions there.
  Loader& open(Table table, std::vector<std::string> key);

  /// Commits, and forgets the tables, so that they can be opened again once they have changed.
  void close_tables();

  /// Empty if the open tables do not all have the same.
  const std::map<std::string, Position>& positions() const { return positions_; }
  bool has_loaded(const Loader& loader) const { return loaded_.contains(&loader); }
  void set_position(const std::string& stream, Position position);
  void drop_position(const std::string& stream);
  void drop_all_positions();

  bool is_batch_full() const;
  /// `behind` is what remains upstream. Does nothing if nothing has changed.
  void commit(std::int64_t behind);
  /// Leaves `positions` as they are, so a source must then set them anew.
  void roll_back();

  /// From now on, losing the other system is worth another attempt.
  void note_contact() { has_contact_ = true; }
  bool has_contact() const { return has_contact_; }
  bool has_committed() const { return behind_.has_value(); }
  /// Reports the rows so far, every few seconds of a long load.
  void show_progress(std::optional<std::int64_t> behind);
  void show_totals() const;
  /// Rolls back, and stores the error for live_views.connectors. `tables` gathers those that
  /// attempts have opened, since this one may have failed before it came to them.
  void record_failure(const std::string& message, std::set<std::string>& tables);

 private:
  std::string start_run(const std::string& oid);
  void store(Loader& loader, const std::string& run, std::int64_t behind);
  std::string expiry_statement(const Table& table);

  cli::Connection& db_;
  const cli::Arguments& arguments_;
  const SourceKind& kind_;
  std::string name_;
  Transaction transaction_;
  std::list<std::pair<Loader, std::string>> runs_;
  std::set<const Loader*> loaded_;
  std::map<std::string, Position> positions_;
  std::set<std::string> moved_;
  std::vector<std::string> expiries_;
  std::optional<std::int64_t> behind_;
  Loader::Counts totals_;
  Ticker expiry_due_{std::chrono::minutes(1)};
  Ticker progress_due_{std::chrono::seconds(5)};
  std::chrono::steady_clock::time_point caught_up_at_ = std::chrono::steady_clock::now();
  bool has_contact_ = false;
};

/// Those of every source.
std::vector<cli::Option> source_options();

/// Runs `attempt`, again after any failure that may pass, until it returns.
int run_source(const cli::Arguments& arguments, const SourceKind& kind,
               const std::function<void(Source&)>& attempt);

}  // namespace live_views::connect
