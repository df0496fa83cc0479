#pragma once

#include <cstdint>
#include <string_view>

#include "connect/format/field.hpp"

namespace live_views::connect {

/// Consumes binary data. Reading past its end throws BadRecord.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }
  bool empty() const { return rest_.empty(); }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) throw BadRecord("the binary data ends too soon");
    std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint8_t byte() { return take(1)[0]; }

  std::uint64_t big_endian(std::size_t size) {
    std::uint64_t value = 0;
    for (unsigned char byte : take(size)) value = value << 8 | byte;
    return value;
  }

  std::uint64_t little_endian(std::size_t size) {
    std::string_view bytes = take(size);
    std::uint64_t value = 0;
    while (size > 0) value = value << 8 | static_cast<unsigned char>(bytes[--size]);
    return value;
  }

  /// Seven bits a byte, the least significant first.
  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      std::uint64_t next = byte();
      value |= (next & 0x7F) << shift;
      if (next < 0x80) return value;
    }
    throw BadRecord("an integer in the binary data is too long");
  }

 private:
  std::string_view rest_;
};

inline std::int64_t sign_extend(std::uint64_t value, std::size_t size) {
  std::size_t unused = 64 - 8 * size;
  return static_cast<std::int64_t>(value << unused) >> unused;
}

}  // namespace live_views::connect
