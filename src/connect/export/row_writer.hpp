#pragma once

#include <memory>

#include "cli/client/connection.hpp"

namespace live_views::connect {

/// Turns the output of COPY into one format.
class RowWriter {
 public:
  virtual ~RowWriter() = default;

  /// The COPY whose rows `write` takes. Its first columns are those of `query`.
  virtual std::string copy_statement(const std::string& query) const = 0;
  virtual bool is_binary() const = 0;
  /// Takes one row, without the header or trailer of the binary format.
  virtual void write(std::string_view row) = 0;
  virtual void flush() = 0;
  virtual void finish() { flush(); }
};

/// `columns` is a result that has the columns of `query`.
struct ExportTarget {
  cli::Connection& db;
  const std::string& query;
  const cli::Result& columns;
  int descriptor;
};

std::unique_ptr<RowWriter> csv_writer(const ExportTarget& target);
std::unique_ptr<RowWriter> json_writer(const ExportTarget& target);
/// `container` is "file" or "stream" for Arrow's own formats, or "parquet". `numeric_as` is the SQL
/// type for numeric columns that declare no precision, if any.
std::unique_ptr<RowWriter> arrow_writer(const ExportTarget& target, const std::string& container,
                                        const std::optional<std::string>& numeric_as);

}  // namespace live_views::connect
