#pragma once

#include <cstdint>
#include <memory>
#include <string>

struct gzFile_s;

namespace live_views::connect {

/// A window that moves through a file, after gzip if it is compressed, with a checksum of all that
/// it has passed.
class Content {
 public:
  /// Takes over the descriptor.
  Content(int descriptor, std::string path);

  std::string_view window() const { return {buffer_.data() + begin_, end_ - begin_}; }
  /// Widens the window, unless the file ends here.
  bool read_more();
  void consume(std::size_t bytes) {
    begin_ += bytes;
    offset_ += bytes;
  }

  int descriptor() const { return descriptor_; }
  std::int64_t offset() const { return offset_; }
  std::uint32_t checksum();
  bool is_compressed() const;
  /// Whether a compressed file ended in the middle.
  bool is_cut_short() const;
  /// How much of the stored file has been read.
  std::int64_t stored_offset() const;

  /// Reads up to there. Returns false if the file is shorter.
  bool pass_to(std::int64_t offset);
  /// Goes there without reading, and takes the checksum on trust.
  void jump_to(std::int64_t offset, std::uint32_t checksum);

 private:
  [[noreturn]] void fail() const;

  int descriptor_;
  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::string buffer_;
  std::size_t summed_ = 0;  // these three index the buffer
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::int64_t offset_ = 0;
  std::uint32_t checksum_ = 0;
};

std::uint32_t checksum_of(std::string_view bytes, std::uint32_t before = 0);

}  // namespace live_views::connect
