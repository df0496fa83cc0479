#pragma once

#include "cli/client/connection.hpp"

namespace live_views::connect {

struct Column {
  /// What decides how a value must be spelled.
  enum Family {
    kOther,
    kText,
    kInteger,
    kNumber,
    kDate,
    kTimestamp,
    kTime,
    kJson,
    kBytes,
    kHstore,
    kComposite
  };

  std::string name;
  std::string identifier;
  std::string base_type;
  Family family = kOther;  // of the elements, for an array
  bool is_array = false;
  int modifier = -1;
  std::vector<Column> members;  // of a composite
  bool has_default = false;
  std::optional<std::string> constant_default;
};

/// The column of that name, or else the only one that differs just in case and punctuation.
std::optional<std::size_t> match_column(const std::vector<Column>& columns, std::string_view name);

struct NewColumn {
  std::string name;
  std::string type;
};

/// A table that a source fills, without its generated columns.
struct Table {
  std::string oid;
  std::string identifier;
  std::vector<Column> columns;
  std::vector<std::string> primary_key;

  /// Here and below, `name` is written as in SQL.
  static std::optional<Table> find(cli::Connection& db, const std::string& name);
  static Table create(cli::Connection& db, const std::string& name,
                      const std::vector<NewColumn>& columns, const std::vector<std::string>& key);

  /// Gives its columns to a table that has none.
  static Table complete(cli::Connection& db, const Table& empty,
                        const std::vector<NewColumn>& columns, const std::vector<std::string>& key);

  std::optional<std::size_t> match(std::string_view name) const {
    return match_column(columns, name);
  }
  /// The same, but throws if there is none.
  std::size_t index_of(std::string_view name) const;
  bool has(std::string_view exact_name) const;
};

/// "Order ID" gives "order_id", which needs no quotes.
std::string column_name_for(std::string_view field);

}  // namespace live_views::connect
