#include <arrow/array/data.h>
#include <arrow/io/file.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "cli/client/text.hpp"
#include "connect/arrow/column.hpp"
#include "connect/arrow/protocol.hpp"

namespace live_views::connect {
namespace {

constexpr std::size_t kArrowBatchBytes = 4 << 20;

/// The sender has gone, and reports why itself.
struct InputEnded {};

class FrameReader {
 public:
  /// Valid until the next call.
  std::string_view next() { return take(ByteReader(take(4)).big_endian(4)); }

 private:
  std::string_view take(std::size_t size) {
    if (end_ - begin_ < size) fill(size);
    begin_ += size;
    return {buffer_.data() + begin_ - size, size};
  }

  void fill(std::size_t size) {
    std::copy(buffer_.begin() + begin_, buffer_.begin() + end_, buffer_.begin());
    end_ -= std::exchange(begin_, 0);
    buffer_.resize(std::max({buffer_.size(), size, std::size_t{1} << 18}));
    while (end_ < size) {
      ssize_t count = read(STDIN_FILENO, buffer_.data() + end_, buffer_.size() - end_);
      if (count <= 0) throw InputEnded();
      end_ += count;
    }
  }

  std::string buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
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

void check(const arrow::Status& status) {
  if (!status.ok()) throw std::runtime_error("could not write Arrow data: " + status.message());
}

template <class Value>
Value check(arrow::Result<Value> result) {
  check(result.status());
  return result.MoveValueUnsafe();
}

void convert_to_arrow() {
  FrameReader frames;
  bool is_file = frames.next() == "file";
  ArrowColumn rows = read_type_tree(frames);
  auto schema = arrow::schema(rows.field()->type()->fields());
  auto output = check(arrow::io::FileOutputStream::Open(STDOUT_FILENO));
  auto writer = check(is_file ? arrow::ipc::MakeFileWriter(output, schema)
                              : arrow::ipc::MakeStreamWriter(output, schema));
  for (std::size_t bytes = 0;;) {
    std::string_view frame = frames.next();
    bool is_row = !frame.empty() && frame != kArrowEnd;
    if (is_row) rows.append_row(ByteReader(frame));
    bytes += frame.size();
    if (rows.length() > 0 && (!is_row || bytes >= kArrowBatchBytes)) {
      check(writer->WriteRecordBatch(
          *arrow::RecordBatch::Make(schema, rows.length(), rows.data()->child_data)));
      rows.clear();
      bytes = 0;
    }
    if (frame == kArrowEnd) return check(writer->Close());
  }
}

}  // namespace
}  // namespace live_views::connect

int main() {
  using namespace live_views;
  // The terminal signals both programs, and the sender decides where the data ends.
  std::signal(SIGINT, SIG_IGN);
  try {
    connect::convert_to_arrow();
    return 0;
  } catch (const connect::InputEnded&) {
    return 1;
  } catch (const std::exception& error) {
    cli::report(error.what());
    return 1;
  }
}
