#include <arrow/array/data.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <parquet/arrow/writer.h>

#include "cli/client/text.hpp"
#include "connect/arrow/column.hpp"
#include "connect/arrow/status.hpp"
#include "connect/arrow/tasks.hpp"

namespace live_views::connect {
namespace {

// Both count the bytes of COPY's rows.
constexpr std::size_t kArrowBatchBytes = 4 << 20;
constexpr std::size_t kParquetBatchBytes = 128 << 10;
constexpr std::size_t kRowGroupBytes = 32 << 20;

/// The library's own file asks the system for its position, which a pipe does not have.
class StandardOutput final : public arrow::io::OutputStream {
 public:
  using OutputStream::Write;
  arrow::Status Write(const void* data, std::int64_t size) override {
    try {
      cli::print({static_cast<const char*>(data), static_cast<std::size_t>(size)});
    } catch (const std::exception& error) {
      return arrow::Status::IOError(error.what());
    }
    position_ += size;
    return arrow::Status::OK();
  }

  arrow::Result<std::int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  std::int64_t position_ = 0;
};

ArrowColumn read_type_tree(FrameReader& frames) {
  std::string name(frames.next());
  std::string type(frames.next());
  int modifier = std::stoi(std::string(frames.next()));
  std::vector<ArrowColumn> children;
  for (int count = std::stoi(std::string(frames.next())); count > 0; --count) {
    children.push_back(read_type_tree(frames));
  }
  return {std::move(name), type, modifier, std::move(children)};
}

/// Calls `write` with each batch and its size.
template <class Write>
void gather_batches(FrameReader& frames, ArrowColumn& rows,
                    const std::shared_ptr<arrow::Schema>& schema, std::size_t batch_bytes,
                    Write write) {
  for (std::size_t bytes = 0;;) {
    std::string_view frame = frames.next();
    bool is_row = !frame.empty() && frame != kArrowEnd;
    if (is_row) rows.append_row(ByteReader(frame));
    bytes += frame.size();
    if (rows.length() > 0 && (!is_row || bytes >= batch_bytes)) {
      write(*arrow::RecordBatch::Make(schema, rows.length(), rows.data()->child_data), bytes);
      rows.clear();
      bytes = 0;
    }
    if (frame == kArrowEnd) return;
  }
}

void write_parquet(FrameReader& frames, ArrowColumn& rows,
                   const std::shared_ptr<arrow::Schema>& schema) {
  parquet::WriterProperties::Builder properties;
  properties.compression(arrow::Compression::SNAPPY)
      ->enable_store_decimal_as_integer()
      ->enable_page_checksum();
  // A column with more distinct values than fit here gains little from a dictionary.
  properties.dictionary_pagesize_limit(128 << 10);
  auto writer = check(parquet::arrow::FileWriter::Open(*schema, arrow::default_memory_pool(),
                                                       std::make_shared<StandardOutput>(),
                                                       properties.build()));
  std::size_t group_bytes = 0;
  gather_batches(frames, rows, schema, kParquetBatchBytes,
                 [&](const arrow::RecordBatch& batch, std::size_t bytes) {
                   if (group_bytes >= kRowGroupBytes) {
                     check(writer->NewBufferedRowGroup());
                     group_bytes = 0;
                   }
                   check(writer->WriteRecordBatch(batch));
                   group_bytes += bytes;
                 });
  check(writer->Close());
}

}  // namespace

void write_rows(FrameReader& frames, const std::string& format) {
  ArrowColumn rows = read_type_tree(frames);
  auto schema = arrow::schema(rows.field()->type()->fields());
  if (format == "parquet") return write_parquet(frames, rows, schema);
  auto output = std::make_shared<StandardOutput>();
  auto writer = check(format == "file" ? arrow::ipc::MakeFileWriter(output, schema)
                                       : arrow::ipc::MakeStreamWriter(output, schema));
  gather_batches(frames, rows, schema, kArrowBatchBytes,
                 [&](const arrow::RecordBatch& batch, std::size_t) {
                   check(writer->WriteRecordBatch(batch));
                 });
  check(writer->Close());
}

}  // namespace live_views::connect
