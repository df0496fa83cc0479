#pragma once

#include <arrow/type_fwd.h>

#include <string>

#include "connect/format/field.hpp"

namespace live_views::connect {

/// Spells the values of one of a file's columns for PostgreSQL. Nested ones become JSON.
struct ValueText {
  /// The library reads Parquet's INTERVAL as twelve plain bytes.
  bool has_parquet_intervals = false;

  /// The type for a new table. Empty if the values cannot be read.
  std::string sql_type(const arrow::DataType& type) const;
  Kind append(std::string& out, const arrow::Array& array, std::int64_t index) const;

 private:
  void append_json(std::string& out, const arrow::Array& array, std::int64_t index) const;
  template <class List>
  Kind append_list(std::string& out, const arrow::Array& array, std::int64_t index) const;
  Kind append_map(std::string& out, const arrow::MapArray& map, std::int64_t index) const;
  Kind append_struct(std::string& out, const arrow::StructArray& array, std::int64_t index) const;
};

}  // namespace live_views::connect
