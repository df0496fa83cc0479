#include "connect/file/content.hpp"

#include <zlib.h>

#include <cstring>
#include <stdexcept>

#include "cli/client/signals.hpp"

namespace live_views::connect {

std::uint32_t checksum_of(std::string_view bytes, std::uint32_t before) {
  if (bytes.empty()) return before;
  return crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

Content::Content(int descriptor, std::string path)
    : descriptor_(descriptor), path_(std::move(path)), file_(gzdopen(descriptor, "r"), gzclose) {
  if (!file_) throw std::bad_alloc();
}

bool Content::read_more() {
  constexpr std::size_t kLeastRead = 128 << 10;
  cli::check_for_stop();
  checksum();
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  end_ -= begin_;
  summed_ = begin_ = 0;
  // Doubling keeps the time to find the end of a long record linear.
  buffer_.resize(std::max(buffer_.size(), end_ + std::max(end_, kLeastRead)));
  gzclearerr(file_.get());
  int count = gzread(file_.get(), buffer_.data() + end_, buffer_.size() - end_);
  if (count < 0) fail();
  end_ += count;
  return count > 0;
}

std::uint32_t Content::checksum() {
  checksum_ = checksum_of({buffer_.data() + summed_, begin_ - summed_}, checksum_);
  summed_ = begin_;
  return checksum_;
}

bool Content::is_compressed() const { return gzdirect(file_.get()) == 0; }

bool Content::is_cut_short() const {
  int code = Z_OK;
  gzerror(file_.get(), &code);
  return code == Z_BUF_ERROR;
}

std::int64_t Content::stored_offset() const { return gzoffset(file_.get()); }

bool Content::pass_to(std::int64_t offset) {
  if (offset < offset_) jump_to(0, 0);
  do {
    consume(std::min<std::size_t>(offset - offset_, end_ - begin_));
  } while (offset_ < offset && read_more());
  return offset_ == offset;
}

void Content::jump_to(std::int64_t offset, std::uint32_t checksum) {
  if (gzseek(file_.get(), offset, SEEK_SET) < 0) fail();
  summed_ = begin_ = end_ = 0;
  offset_ = offset;
  checksum_ = checksum;
}

void Content::fail() const {
  int code = Z_OK;
  std::string_view message = gzerror(file_.get(), &code);
  // zlib starts with its own name for the descriptor.
  message.remove_prefix(std::min(message.size(), message.find(": ") + 2));
  throw std::runtime_error("could not read \"" + path_ + "\": " + std::string(message));
}

}  // namespace live_views::connect
