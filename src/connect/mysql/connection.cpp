#include "connect/mysql/connection.hpp"

#include <errmsg.h>
#include <mysqld_error.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <cstdio>
#include <system_error>
#include <utility>

#include "cli/client/errors.hpp"
#include "cli/client/signals.hpp"
#include "connect/core/options.hpp"
#include "connect/core/upstream.hpp"
#include "connect/format/text.hpp"

// The library exports this, but installs no header for it.
extern "C" int ma_pvio_register_callback(my_bool is_added,
                                         void (*)(int is_write, MYSQL*, const unsigned char*,
                                                  std::size_t));

namespace live_views::connect {
namespace {

using Tls = MysqlOptionFile::Tls;

thread_local MYSQL* accepts_any_name = nullptr;

/// Only the switch that verifies the server's name also keeps the library from falling back to
/// plain text. So it is on until the request for TLS has been sent, which is the first write.
void require_tls(MYSQL* mysql, bool verifies_name) {
  [[maybe_unused]] static const int registered =
      ma_pvio_register_callback(1, [](int is_write, MYSQL* active, const unsigned char*, size_t) {
        if (!is_write || active != accepts_any_name) return;
        my_bool off = 0;
        mysql_options(std::exchange(accepts_any_name, nullptr), MYSQL_OPT_SSL_VERIFY_SERVER_CERT,
                      &off);
      });
  my_bool on = 1;
  mysql_options(mysql, MYSQL_OPT_SSL_ENFORCE, &on);
  mysql_options(mysql, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &on);
  accepts_any_name = verifies_name ? nullptr : mysql;
}

}  // namespace

std::vector<cli::Option> MysqlConnection::options() {
  return {{"mysql-host", "HOST", "the MySQL or MariaDB server"},
          {"mysql-port", "PORT", "its port"},
          {"mysql-socket", "PATH", "or its Unix socket"},
          {"mysql-user", "USER", "whose password is in MYSQL_PWD or in the option file"},
          {"mysql-config", "FILE", "an option file, whose [client] group may also set up TLS"}};
}

MysqlConnection::MysqlConnection(const cli::Arguments& arguments) {
  if (!arguments.has("mysql-host") && !arguments.has("mysql-socket") &&
      !arguments.has("mysql-config")) {
    throw cli::UsageError("--mysql-host, --mysql-socket or --mysql-config is needed");
  }
  MysqlOptionFile file;
  if (auto path = arguments.value("mysql-config")) file = MysqlOptionFile::read(*path);
  bool is_connected = connect(arguments, file);
  if (!is_connected && file.tls == Tls::kPreferred && !(get()->server_capabilities & CLIENT_SSL)) {
    file.tls = Tls::kDisabled;
    is_connected = connect(arguments, file);
  }
  if (!is_connected) fail();
  // A snapshot takes as long as it takes, whatever limit the server sets on statements.
  query(concat(
      "SET time_zone = '+00:00', sql_mode = '', character_set_results = NULL,"
      " lock_wait_timeout = 2, net_write_timeout = 3600, sql_select_limit = 18446744073709551615, ",
      is_mariadb() ? "max_statement_time" : "max_execution_time", " = 0"));
}

bool MysqlConnection::connect(const cli::Arguments& arguments, const MysqlOptionFile& file) {
  mysql_.reset(mysql_init(nullptr));
  if (!mysql_) throw std::bad_alloc();
  bool uses_tls = file.tls >= Tls::kPreferred;
  std::string lines = concat("[client]\n", file.general, uses_tls ? file.tls_settings : "");
  // The library takes its options by their names only from a file.
  std::unique_ptr<FILE, int (*)(FILE*)> copy(fdopen(memfd_create("options", MFD_CLOEXEC), "w"),
                                             std::fclose);
  if (!copy || std::fputs(lines.c_str(), copy.get()) < 0 || std::fflush(copy.get()) != 0) {
    throw std::system_error(errno, std::generic_category(), "could not pass on MySQL's options");
  }
  mysql_options(get(), MYSQL_READ_DEFAULT_FILE,
                ("/proc/self/fd/" + format_number(fileno(copy.get()))).c_str());
  if (uses_tls) require_tls(get(), file.tls == Tls::kVerifyIdentity);
  unsigned seconds = 60;
  unsigned off = 0;
  mysql_options(get(), MYSQL_OPT_CONNECT_TIMEOUT, &seconds);
  mysql_options(get(), MYSQL_OPT_READ_TIMEOUT, &seconds);
  mysql_options(get(), MYSQL_OPT_LOCAL_INFILE, &off);
  mysql_options(get(), MYSQL_SET_CHARSET_NAME, "utf8mb4");
  auto host = arguments.value("mysql-host");
  auto user = arguments.value("mysql-user");
  auto socket = arguments.value("mysql-socket");
  auto text = [](const std::optional<std::string>& value) {
    return value ? value->c_str() : nullptr;
  };
  bool is_connected =
      mysql_real_connect(get(), text(host), text(user), nullptr, nullptr,
                         arguments.integer("mysql-port", 0, 1, 65535), text(socket), 0);
  accepts_any_name = nullptr;
  return is_connected;
}

void MysqlConnection::fail() const {
  cli::check_for_stop();
  std::string message = concat("MySQL: ", mysql_error(get()));
  switch (unsigned code = mysql_errno(get())) {
    case CR_CONNECTION_ERROR:
    case CR_CONN_HOST_ERROR:
    case CR_UNKNOWN_HOST:
    case CR_SERVER_GONE_ERROR:
    case CR_SERVER_LOST:
    case CR_SERVER_LOST_EXTENDED:
    case CR_SSL_CONNECTION_ERROR:
    case ER_NET_READ_ERROR:
    case ER_NET_READ_INTERRUPTED:
    case ER_NET_ERROR_ON_WRITE:
    case ER_NET_WRITE_INTERRUPTED:
    case ER_TOO_MANY_USER_CONNECTIONS:
    case ER_CON_COUNT_ERROR:
    case ER_SERVER_SHUTDOWN:
    case ER_CONNECTION_KILLED:
    case ER_QUERY_INTERRUPTED:
    case ER_LOCK_WAIT_TIMEOUT:
    case ER_LOCK_DEADLOCK:
    case ER_TABLE_DEF_CHANGED: throw UpstreamLost(message);
    default: throw MysqlError(message, code);
  }
}

void MysqlConnection::scan(
    const std::string& sql,
    const std::function<void(std::span<const std::optional<std::string_view>>)>& visit) {
  if (mysql_real_query(get(), sql.data(), sql.size()) != 0) fail();
  std::unique_ptr<MYSQL_RES, void (*)(MYSQL_RES*)> result(mysql_use_result(get()),
                                                          mysql_free_result);
  std::vector<std::optional<std::string_view>> values(mysql_field_count(get()));
  try {
    while (MYSQL_ROW row = result ? mysql_fetch_row(result.get()) : nullptr) {
      const unsigned long* lengths = mysql_fetch_lengths(result.get());
      for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = row[i] ? std::optional(std::string_view(row[i], lengths[i])) : std::nullopt;
      }
      visit(values);
    }
  } catch (...) {
    shutdown(mysql_get_socket(get()), SHUT_RDWR);  // Freeing the result would read all the rest.
    throw;
  }
  if (mysql_errno(get()) != 0) fail();
}

std::vector<MysqlConnection::Row> MysqlConnection::query(const std::string& sql) {
  std::vector<Row> rows;
  scan(sql, [&](auto values) {
    Row& row = rows.emplace_back();
    for (const auto& value : values) row.emplace_back(value.value_or(""));
  });
  return rows;
}

std::string mysql_identifier(std::string_view name) {
  std::string quoted = "`";
  for (char c : name) quoted.append(c == '`' ? 2 : 1, c);
  return quoted + '`';
}

std::string mysql_literal(std::string_view bytes, std::string_view charset) {
  return concat("_", charset, " x'", to_hex(bytes), "'");
}

}  // namespace live_views::connect
