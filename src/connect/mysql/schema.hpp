#pragma once

#include "connect/core/table.hpp"
#include "connect/mysql/connection.hpp"

namespace live_views::connect {

struct MysqlColumn {
  std::string name;
  std::string type;      // "int"
  std::string sql_type;  // in PostgreSQL; empty if there is none
  std::string charset;
  std::vector<std::string> labels;  // of an ENUM or a SET
  std::size_t padded_size = 0;      // of a BINARY
  bool is_unsigned = false;

  /// Selects the value in the form that the binary log has.
  std::string expression() const;
  /// From that form to PostgreSQL's. Returns false for NULL. Text in a character set other than
  /// UTF-8 is converted by `server`.
  bool convert(std::string& value, MysqlConnection& server) const;
};

struct MysqlTable {
  std::string database;
  std::string name;
  std::vector<MysqlColumn> columns;
  std::vector<std::string> key;
  std::string definition;  // changes whenever the meaning of the logged rows does

  /// Refuses a table whose changes the binary log would not show in full.
  static MysqlTable describe(MysqlConnection& server, const std::string& database,
                             const std::string& name);

  std::string label() const { return database + '.' + name; }
  std::string identifier() const;
  std::vector<NewColumn> new_columns() const;
};

}  // namespace live_views::connect
