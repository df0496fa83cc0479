#pragma once

#include <cstdint>
#include <string>

#include "connect/format/byte_reader.hpp"

namespace live_views::connect {

/// A column as the binary log's table map describes it.
struct BinlogColumn {
  std::uint8_t type = 0;
  std::uint8_t first = 0;  // the bytes of metadata, whose meaning depends on the type
  std::uint8_t second = 0;

  static BinlogColumn read(std::uint8_t type, ByteReader& metadata);

  /// Gives numbers, dates, times and JSON as SELECT prints them (timestamps in UTC), strings as
  /// they are stored, and the number of an ENUM, SET or BIT. Throws BadRecord.
  std::string read_value(ByteReader& row, bool is_unsigned) const;
};

}  // namespace live_views::connect
