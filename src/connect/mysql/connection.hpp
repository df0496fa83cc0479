#pragma once

#include <mysql.h>

#include <functional>
#include <memory>
#include <span>
#include <stdexcept>

#include "cli/client/command.hpp"
#include "connect/mysql/option_file.hpp"

namespace live_views::connect {

class MysqlError : public std::runtime_error {
 public:
  MysqlError(const std::string& message, unsigned code) : runtime_error(message), code(code) {}
  unsigned code;
};

/// A session on MySQL or MariaDB, in UTC, that returns strings as they are stored. Failures that
/// may pass throw UpstreamLost, and others MysqlError.
class MysqlConnection {
 public:
  using Row = std::vector<std::string>;

  explicit MysqlConnection(const cli::Arguments& arguments);
  static std::vector<cli::Option> options();

  /// NULL comes back empty.
  std::vector<Row> query(const std::string& sql);
  /// For results of any size.
  void scan(const std::string& sql,
            const std::function<void(std::span<const std::optional<std::string_view>>)>& visit);

  bool is_mariadb() const { return mariadb_connection(get()); }
  MYSQL* get() const { return mysql_.get(); }
  [[noreturn]] void fail() const;

 private:
  bool connect(const cli::Arguments& arguments, const MysqlOptionFile& file);

  std::unique_ptr<MYSQL, void (*)(MYSQL*)> mysql_{nullptr, mysql_close};
};

std::string mysql_identifier(std::string_view name);
/// Reads alike under every sql_mode.
std::string mysql_literal(std::string_view bytes, std::string_view charset = "utf8mb4");

}  // namespace live_views::connect
