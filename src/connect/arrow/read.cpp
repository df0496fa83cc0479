#include <arrow/buffer.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

#include "cli/client/text.hpp"
#include "connect/arrow/status.hpp"
#include "connect/arrow/tasks.hpp"
#include "connect/arrow/value_text.hpp"

namespace live_views::connect {
namespace {

constexpr std::size_t kAnswerBytes = 64 << 10;

using InputFile = std::shared_ptr<arrow::io::RandomAccessFile>;
using BatchVisitor = std::function<void(const arrow::RecordBatch&)>;

class ColumnarFile {
 public:
  virtual ~ColumnarFile() = default;
  virtual std::shared_ptr<arrow::Schema> schema() = 0;
  virtual ValueText spelling_of(int /*column*/) { return {}; }
  /// The batches have only these columns, which are in order.
  virtual void scan(const std::vector<int>& columns, const BatchVisitor& visit) = 0;
};

class ParquetFile final : public ColumnarFile {
 public:
  explicit ParquetFile(const InputFile& file) {
    // Page by page, since a row group may be of any size.
    parquet::ReaderProperties pages;
    pages.enable_buffered_stream();
    pages.set_buffer_size(64 << 10);
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties types;
    types.set_pre_buffer(false);
    types.set_arrow_extensions_enabled(true);
    // Nanoseconds would wrap around outside the years 1678 to 2262.
    types.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.Open(file, pages));
    reader_ = check(builder.properties(types)->Build());
  }

  std::shared_ptr<arrow::Schema> schema() override {
    std::shared_ptr<arrow::Schema> schema;
    check(reader_->GetSchema(&schema));
    return schema;
  }

  ValueText spelling_of(int column) override {
    return {std::ranges::any_of(leaves_of({column}), [&](int leaf) {
      return reader_->manifest().descr->Column(leaf)->logical_type()->is_interval();
    })};
  }

  void scan(const std::vector<int>& columns, const BatchVisitor& visit) override {
    constexpr std::int64_t kBatchBytes = 1 << 20;
    std::vector<int> leaves = leaves_of(columns);
    for (int group = 0; group < reader_->num_row_groups(); ++group) {
      auto metadata = reader_->parquet_reader()->metadata()->RowGroup(group);
      std::int64_t row_bytes =
          metadata->total_byte_size() / std::max<std::int64_t>(metadata->num_rows(), 1);
      reader_->set_batch_size(
          std::clamp<std::int64_t>(kBatchBytes / std::max<std::int64_t>(row_bytes, 1), 1, 2048));
      std::int64_t rows = 0;
      auto batches = check(reader_->GetRecordBatchReader({group}, leaves));
      while (auto batch = check(batches->Next())) {
        rows += batch->num_rows();
        visit(*batch);
      }
      if (rows != metadata->num_rows())
        throw std::runtime_error("a row group lacks some of its rows");
    }
  }

 private:
  static void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
    if (field.is_leaf()) leaves.push_back(field.column_index);
    for (const auto& child : field.children) add_leaves(child, leaves);
  }

  std::vector<int> leaves_of(const std::vector<int>& columns) const {
    std::vector<int> leaves;
    for (int column : columns) add_leaves(reader_->manifest().schema_fields.at(column), leaves);
    return leaves;
  }

  std::unique_ptr<parquet::arrow::FileReader> reader_;
};

/// Arrow's own format, as a file or as a stream.
class IpcFile final : public ColumnarFile {
 public:
  IpcFile(InputFile file, bool is_stream) : file_(std::move(file)), is_stream_(is_stream) {
    constexpr std::string_view kStreamEnd("\xFF\xFF\xFF\xFF\0\0\0\0", 8);
    std::int64_t size = check(file_->GetSize());
    // The library takes a stream that is cut between two batches for a whole one.
    if (is_stream && (size < 8 || check(file_->ReadAt(size - 8, 8))->ToString() != kStreamEnd))
      throw std::runtime_error("the stream has no end marker");
  }

  std::shared_ptr<arrow::Schema> schema() override {
    return is_stream_ ? open_stream({})->schema() : open_file({})->schema();
  }

  void scan(const std::vector<int>& columns, const BatchVisitor& visit) override {
    // Offsets come straight from the file.
    auto take = [&](const arrow::RecordBatch& batch) {
      check(batch.ValidateFull());
      visit(batch);
    };
    if (is_stream_) {
      for (auto batches = open_stream(columns); auto batch = check(batches->Next());) take(*batch);
      return;
    }
    auto batches = open_file(columns);
    for (int i = 0; i < batches->num_record_batches(); ++i)
      take(*check(batches->ReadRecordBatch(i)));
  }

 private:
  static arrow::ipc::IpcReadOptions options_for(const std::vector<int>& columns) {
    auto options = arrow::ipc::IpcReadOptions::Defaults();
    options.included_fields = columns;
    options.use_threads = false;
    return options;
  }

  std::shared_ptr<arrow::RecordBatchReader> open_stream(const std::vector<int>& columns) {
    check(file_->Seek(0));
    return check(arrow::ipc::RecordBatchStreamReader::Open(file_, options_for(columns)));
  }

  std::shared_ptr<arrow::ipc::RecordBatchFileReader> open_file(const std::vector<int>& columns) {
    return check(arrow::ipc::RecordBatchFileReader::Open(file_, options_for(columns)));
  }

  InputFile file_;
  bool is_stream_;
};

std::unique_ptr<ColumnarFile> open_columnar_file(const std::string& path) {
  InputFile file = check(arrow::io::ReadableFile::Open(path));
  std::string start = check(file->ReadAt(0, 4))->ToString();
  bool is_stream = start == "\xFF\xFF\xFF\xFF";
  if (is_stream || start == "ARRO") return std::make_unique<IpcFile>(file, is_stream);
  return std::make_unique<ParquetFile>(file);
}

void send_answer(ArrowAnswer answer, std::string_view content = "") {
  char head[5] = {0, 0, 0, 0, static_cast<char>(answer)};
  write_frame_length(head, content.size() + 1);
  cli::print(std::string(head, sizeof head).append(content));
}

void send_rows(ColumnarFile& file, std::string_view wanted) {
  std::vector<int> columns;
  std::vector<ValueText> spellings;
  for (int i = 0; i < std::ssize(wanted); ++i) {
    if (wanted[i] != '1') continue;
    columns.push_back(i);
    spellings.push_back(file.spelling_of(i));
  }
  std::string rows;
  file.scan(columns, [&](const arrow::RecordBatch& batch) {
    const arrow::ArrayVector& arrays = batch.columns();
    for (std::int64_t row = 0; row < batch.num_rows(); ++row) {
      for (std::size_t i = 0; i < arrays.size(); ++i) {
        std::size_t start = rows.size();
        rows.append("\0\0\0\0", 5);
        Kind kind = spellings[i].append(rows, *arrays[i], row);
        rows[start] = static_cast<char>(kind);
        write_frame_length(&rows[start + 1], rows.size() - start - 5);
      }
      if (rows.size() < kAnswerBytes) continue;
      send_answer(ArrowAnswer::kRows, rows);
      rows.clear();
    }
  });
  send_answer(ArrowAnswer::kRows, rows);
  send_answer(ArrowAnswer::kEnd);
}

void read_file(FrameReader& frames) {
  std::unique_ptr<ColumnarFile> file = open_columnar_file(std::string(frames.next()));
  std::shared_ptr<arrow::Schema> schema = file->schema();
  std::string columns;
  for (int i = 0; i < schema->num_fields(); ++i) {
    append_frame(columns, schema->field(i)->name());
    append_frame(columns, file->spelling_of(i).sql_type(*schema->field(i)->type()));
  }
  send_answer(ArrowAnswer::kColumns, columns);
  if (std::string_view wanted = frames.next(); !wanted.empty()) send_rows(*file, wanted);
}

}  // namespace

void read_files(FrameReader& frames) {
  for (;;) {
    try {
      read_file(frames);
    } catch (const std::exception& error) {
      send_answer(ArrowAnswer::kFailure, error.what());
    }
  }
}

}  // namespace live_views::connect
