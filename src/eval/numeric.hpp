#pragma once

// Reads and writes numeric's stored form, which pg_upgrade keeps the same in every version.

#include <span>

#include "engine/groups/exact_sum.hpp"

namespace live_views::eval {

/// The parts of a flat numeric: digits in base 10000, with no zero at either end.
struct Decimal {
  /// In ascending order.
  enum class Kind : std::uint8_t { minus_infinity, finite, infinity, not_a_number };

  static constexpr std::uint16_t kFormMask = 0xc000;
  static constexpr std::uint16_t kLongNegative = 0x4000;
  static constexpr std::uint16_t kShort = 0x8000;
  static constexpr std::uint16_t kShortNegative = 0x2000;
  static constexpr std::uint16_t kNotANumber = 0xc000;
  static constexpr std::uint16_t kInfinity = 0xd000;
  static constexpr std::uint16_t kMinusInfinity = 0xf000;
  static constexpr int kMaxScale = 0x3fff;
  static constexpr int kShortWeightBits = 7;
  static constexpr int kShortMaxScale = 63;
  /// How many digits always fit in 64 and in 128 bits.
  static constexpr std::size_t kNarrowDigits = 4;
  static constexpr std::size_t kWideDigits = 9;

  explicit Decimal(engine::Value value) {
    const auto* next = reinterpret_cast<const std::uint16_t*>(value.data() + sizeof(std::int32_t));
    const auto* end = reinterpret_cast<const std::uint16_t*>(value.data() + value.size());
    const std::uint16_t header = *next++;
    if ((header & kFormMask) == kShort) {
      negative = (header & kShortNegative) != 0;
      scale = (header >> kShortWeightBits) & kShortMaxScale;
      weight = static_cast<std::int8_t>(header << 1) >> 1;
    } else if ((header & kFormMask) == kFormMask) {
      kind = header == kNotANumber ? Kind::not_a_number
             : header == kInfinity ? Kind::infinity
                                   : Kind::minus_infinity;
      return;
    } else {
      negative = (header & kLongNegative) != 0;
      scale = header & kMaxScale;
      weight = static_cast<std::int16_t>(*next++);
    }
    digits = {next, end};
  }

  int sign() const { return digits.empty() ? 0 : negative ? -1 : 1; }
  /// The power of 10000 of the last digit.
  int exponent() const { return weight + 1 - static_cast<int>(digits.size()); }

  /// The digits as one signed number, which must be able to hold them.
  template <class Integer>
  Integer mantissa() const {
    Integer number = 0;
    for (const std::uint16_t digit : digits) number = number * engine::kDecimalRadix + digit;
    return negative ? -number : number;
  }

  Kind kind = Kind::finite;
  bool negative = false;
  /// The number of decimal places shown.
  int scale = 0;
  /// The power of 10000 of the first digit.
  int weight = 0;
  std::span<const std::uint16_t> digits;
};

}  // namespace live_views::eval
