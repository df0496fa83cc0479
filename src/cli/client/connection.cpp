#include "cli/client/connection.hpp"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <utility>

#include "cli/client/signals.hpp"
#include "cli/client/text.hpp"

namespace live_views::cli {
namespace {

constexpr Milliseconds kFirstPause(50);
constexpr Milliseconds kLongestPause(2000);

std::string field(const PGresult* result, int code) {
  const char* text = PQresultErrorField(result, code);
  return text == nullptr ? "" : text;
}

std::string describe(const PGresult* result) {
  std::string message = field(result, PG_DIAG_MESSAGE_PRIMARY);
  if (message.empty()) return PQresultErrorMessage(result);
  for (const auto& [label, code] : {std::pair{"\nDETAIL: ", PG_DIAG_MESSAGE_DETAIL},
                                    std::pair{"\nHINT: ", PG_DIAG_MESSAGE_HINT}}) {
    if (const std::string text = field(result, code); !text.empty()) message += label + text;
  }
  return message;
}

std::string take_escaped(char* escaped, PGconn* connection) {
  const std::unique_ptr<char, void (*)(void*)> owner(escaped, PQfreemem);
  if (escaped == nullptr) throw std::runtime_error(PQerrorMessage(connection));
  return escaped;
}

}  // namespace

const std::vector<Option>& connection_options() {
  static const std::vector<Option> options = {
      {"dbname", "DATABASE", "the database's name, or a connection string or URI", 'd'},
      {"host", "HOST", "the server's host, or the directory of its socket", 'h'},
      {"port", "PORT", "the server's port", 'p'},
      {"username", "USER", "the role to connect as", 'U'},
      {"no-password", "", "never ask for a password", 'w'}};
  return options;
}

Connection::Connection(const Arguments& arguments) {
  // Later settings win, and a connection string counts in the place of dbname. The first ones
  // make us notice a server that has vanished within half a minute.
  settings_ = {{"fallback_application_name", "live-views"},
               {"keepalives_idle", "10"},
               {"keepalives_interval", "5"},
               {"keepalives_count", "3"},
               {"tcp_user_timeout", "30000"},
               {"connect_timeout", std::getenv("PGCONNECT_TIMEOUT") == nullptr ? "10" : ""},
               {"host", arguments.value("host").value_or("")},
               {"port", arguments.value("port").value_or("")},
               {"user", arguments.value("username").value_or("")},
               {"dbname", arguments.value("dbname").value_or("")},
               {"client_encoding", "UTF8"}};
  open();
  if (PQstatus(get()) != CONNECTION_OK && PQconnectionNeedsPassword(get()) != 0 &&
      !arguments.has("no-password") && isatty(STDIN_FILENO) != 0) {
    const char* password = getpass("Password: ");
    check_for_stop();
    settings_.emplace_back("password", password == nullptr ? "" : password);
    open();
  }
  if (PQstatus(get()) != CONNECTION_OK) fail();
}

void Connection::close(PGconn* connection) {
  if (PQtransactionStatus(connection) == PQTRANS_ACTIVE) {
    std::array<char, 256> ignored{};
    PGcancel* cancel = PQgetCancel(connection);
    PQcancel(cancel, ignored.data(), ignored.size());
    PQfreeCancel(cancel);
  }
  PQfinish(connection);
}

void Connection::open() {
  std::vector<const char*> names;
  std::vector<const char*> values;
  for (const auto& [name, value] : settings_) {
    names.push_back(name.c_str());
    values.push_back(value.c_str());
  }
  names.push_back(nullptr);
  values.push_back(nullptr);
  connection_.reset();
  connection_.reset(PQconnectdbParams(names.data(), values.data(), 1));
  if (connection_ == nullptr) throw std::bad_alloc();
  PQsetNoticeReceiver(
      get(), [](void*, const PGresult* notice) { report(describe(notice)); }, nullptr);
  check_for_stop();
}

void Connection::reconnect() {
  open();
  if (PQstatus(get()) != CONNECTION_OK) fail();
}

void Connection::recover(const ConnectionError& cause) {
  report(std::string("connection lost, trying again: ") + cause.what());
  std::string reported;
  for (Milliseconds pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
    pause_for(pause);
    try {
      reconnect();
      report("connected again");
      return;
    } catch (const ConnectionError& error) {
      if (std::exchange(reported, error.what()) != error.what()) report(reported);
    }
  }
}

void Connection::fail() const {
  if (PQstatus(get()) != CONNECTION_OK) throw ConnectionError(PQerrorMessage(get()));
  throw std::runtime_error(PQerrorMessage(get()));
}

void Connection::send(const std::string& sql, const Parameters& parameters, Format results) {
  std::vector<const char*> values;
  for (const auto& parameter : parameters) {
    values.push_back(parameter ? parameter->c_str() : nullptr);
  }
  if (PQsendQueryParams(get(), sql.c_str(), int(values.size()), nullptr, values.data(), nullptr,
                        nullptr, int(results)) == 0) {
    fail();
  }
}

bool Connection::has_result() {
  if (PQisBusy(get()) == 0) return true;
  if (PQconsumeInput(get()) == 0) throw ConnectionError(PQerrorMessage(get()));
  return PQisBusy(get()) == 0;
}

std::optional<Result> Connection::await_result() {
  while (!has_result()) {
    pollfd socket{PQsocket(get()), POLLIN, 0};
    wait_for({&socket, 1}, std::chrono::minutes(1));
  }
  PGresult* result = PQgetResult(get());
  if (result == nullptr) return std::nullopt;
  return Result(result);
}

std::optional<Result> Connection::next_result() {
  std::optional<Result> result = await_result();
  if (!result || PQresultStatus(result->get()) != PGRES_FATAL_ERROR) return result;
  const std::string message = describe(result->get());
  const std::string sqlstate = field(result->get(), PG_DIAG_SQLSTATE);
  if (field(result->get(), PG_DIAG_SEVERITY_NONLOCALIZED) == "FATAL")
    throw ConnectionError(message);
  while (await_result()) continue;
  if (PQstatus(get()) != CONNECTION_OK) throw ConnectionError(message);
  throw DatabaseError(message, sqlstate);
}

Result Connection::finish() {
  Result last(nullptr);
  while (std::optional<Result> result = next_result()) {
    last = std::move(*result);
    const ExecStatusType status = PQresultStatus(last.get());
    if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT) break;
  }
  return last;
}

Result Connection::execute(const std::string& sql, const Parameters& parameters, Format results) {
  send(sql, parameters, results);
  return finish();
}

std::string Connection::quote_identifier(std::string_view name) const {
  return take_escaped(PQescapeIdentifier(get(), name.data(), name.size()), get());
}

std::string Connection::quote_literal(std::string_view text) const {
  return take_escaped(PQescapeLiteral(get(), text.data(), text.size()), get());
}

}  // namespace live_views::cli
