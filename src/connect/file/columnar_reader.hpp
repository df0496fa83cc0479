#pragma once

#include "connect/arrow/protocol.hpp"
#include "connect/core/arrow_process.hpp"
#include "connect/core/record_reader.hpp"

namespace live_views::connect {

/// Whether a file's name or its first bytes are those of Parquet, or of Arrow's own formats.
bool looks_columnar(std::string_view path, int descriptor);

/// Reads such files, one at a time, through live-views-arrow.
class ColumnarReader {
 public:
  ColumnarReader();
  ColumnarReader(const ColumnarReader&) = delete;
  ColumnarReader& operator=(const ColumnarReader&) = delete;
  ~ColumnarReader();

  /// Throws BadRecord if the file is not whole.
  void open(int descriptor);
  /// Loads the open file's rows, and returns their number. `visit` sees each first. Throws
  /// BadRecord.
  std::int64_t load(const std::string& path, RecordReader& reader,
                    const std::function<void(const Fields&, std::int64_t number)>& visit);

 private:
  void send(std::string_view frame);
  ArrowAnswer receive(ByteReader& content);
  /// Chooses the columns that the table has, and returns a field for each.
  Fields request_columns(const std::string& path, const RecordReader& reader);

  Pipe output_;
  ArrowProcess process_;
  FrameReader answers_;
  std::vector<NewColumn> columns_;
  bool is_open_ = false;
  std::string reported_omissions_;
};

}  // namespace live_views::connect
