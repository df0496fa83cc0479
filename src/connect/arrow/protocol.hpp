#pragma once

// The Arrow library is large and brings its own C++ runtime, so it lives in a program of its own,
// live-views-arrow. That reads frames from standard input: each is a length in four big-endian
// bytes, and that many bytes. The first says what it is to do.
//
// After "file", "stream" or "parquet", it writes that to standard output. The frames are:
//
//   a tree of types for the row, from the root down. Each node is four frames: its name, its type,
//     its type modifier, and its number of children
//   rows, in COPY's binary form; an empty frame asks for those so far to be written
//   kArrowEnd
//
// After "read", it answers with frames, each of which starts with an `ArrowAnswer`. It takes:
//
//   the path of a file, and answers with its columns
//   a character for each column, '1' if it is to be read, and answers with rows and then the end.
//     An empty frame passes the file over.

#include <unistd.h>

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "connect/format/byte_reader.hpp"

namespace live_views::connect {

constexpr const char* kArrowProgram = "live-views-arrow";
constexpr std::string_view kArrowEnd = "\xFF\xFF";

enum class ArrowAnswer : char {
  kColumns,  // two frames for each: its name, and its SQL type if it can be read
  kRows,     // for each value, its `Kind` in a byte, and a frame of its text
  kEnd,
  kFailure,  // the cause, in place of any other answer; the next frame must be a path
};

/// Beside "list" and "struct", and named as in pg_type. An enum is sent as "text".
constexpr std::string_view kArrowTypes[] = {
    "bool",    "int2", "int4",    "int8",      "oid",         "float4",   "float8",
    "numeric", "date", "time",    "timestamp", "timestamptz", "interval", "uuid",
    "bytea",   "text", "varchar", "bpchar",    "name",        "json",     "jsonb"};

inline void write_frame_length(char* place, std::size_t length) {
  for (int i = 0; i < 4; ++i) place[i] = static_cast<char>(length >> (24 - 8 * i));
}

inline void append_frame(std::string& out, std::string_view bytes) {
  char length[4];
  write_frame_length(length, bytes.size());
  out.append(length, 4).append(bytes);
}

inline std::string_view take_frame(ByteReader& frames) { return frames.take(frames.big_endian(4)); }

/// The other program has gone.
struct FramesEnded {};

class FrameReader {
 public:
  /// `wait` is called before each read.
  explicit FrameReader(
      int descriptor, std::function<void()> wait = [] {})
      : descriptor_(descriptor), wait_(std::move(wait)) {}

  /// Valid until the next call. Throws FramesEnded.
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
      wait_();
      ssize_t count = read(descriptor_, buffer_.data() + end_, buffer_.size() - end_);
      if (count <= 0) throw FramesEnded();
      end_ += count;
    }
  }

  int descriptor_;
  std::function<void()> wait_;
  std::string buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace live_views::connect
