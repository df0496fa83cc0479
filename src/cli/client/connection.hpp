#pragma once

// libpq, with exceptions. All text is UTF-8. Whatever waits throws `Stopped` on a signal.

#include <libpq-fe.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/client/command.hpp"
#include "cli/client/errors.hpp"

namespace live_views::cli {

class Result {
 public:
  explicit Result(PGresult* result) : result_(result, PQclear) {}

  int rows() const { return PQntuples(get()); }
  int columns() const { return PQnfields(get()); }
  bool is_null(int row, int column) const { return PQgetisnull(get(), row, column) != 0; }
  /// Empty for NULL.
  std::string_view at(int row, int column) const {
    return {PQgetvalue(get(), row, column), std::size_t(PQgetlength(get(), row, column))};
  }
  std::string text(int row, int column) const { return std::string(at(row, column)); }
  PGresult* get() const { return result_.get(); }

 private:
  std::unique_ptr<PGresult, void (*)(PGresult*)> result_;
};

/// --dbname, --host, --port, --username and --no-password.
const std::vector<Option>& connection_options();

using Parameters = std::vector<std::optional<std::string>>;
enum class Format : int { text = 0, binary = 1 };

class Connection {
 public:
  /// Connects as the options and the PG* variables say.
  explicit Connection(const Arguments& arguments);

  /// Drops the session and starts another. Throws `ConnectionError` if that fails.
  void reconnect();
  /// After a lost connection: reports `cause`, and tries until there is a new one.
  void recover(const ConnectionError& cause);

  /// Runs one statement. For a COPY, returns once that has started.
  Result execute(const std::string& sql, const Parameters& parameters = {},
                 Format results = Format::text);

  /// The parts of `execute`, for those who wait for something else too, or fetch row by row.
  void send(const std::string& sql, const Parameters& parameters = {},
            Format results = Format::text);
  /// Reads what has arrived. If true, `next_result` will not wait.
  bool has_result();
  /// Nothing once the statement has ended.
  std::optional<Result> next_result();
  /// Waits for the statement's end, and returns its last result.
  Result finish();

  std::string quote_identifier(std::string_view name) const;
  std::string quote_literal(std::string_view text) const;
  /// For a libpq call on `get()` that has failed.
  [[noreturn]] void fail() const;
  PGconn* get() const { return connection_.get(); }

 private:
  /// Cancels a running statement first, since the server may not notice that we have left.
  static void close(PGconn* connection);
  void open();
  std::optional<Result> await_result();

  std::vector<std::pair<std::string, std::string>> settings_;
  std::unique_ptr<PGconn, void (*)(PGconn*)> connection_{nullptr, close};
};

}  // namespace live_views::cli
