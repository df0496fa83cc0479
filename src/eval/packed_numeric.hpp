#pragma once

#include <boost/container/small_vector.hpp>

#include "engine/interrupts.hpp"
#include "eval/numeric.hpp"
#include "pg/postgres.hpp"

namespace live_views::eval {

/// A numeric with the very bytes that the server would give it.
class PackedNumeric {
 public:
  explicit PackedNumeric(std::uint16_t special) { seal({special}); }

  template <class Integer>
  PackedNumeric(Integer mantissa, int exponent, int scale) {
    const bool negative = mantissa < 0;
    for (; mantissa != static_cast<int64>(mantissa); mantissa /= engine::kDecimalRadix) {
      engine::poll_interrupts();
      push_digit(static_cast<int>(mantissa % engine::kDecimalRadix), exponent);
    }
    for (auto rest = static_cast<int64>(mantissa); rest != 0; rest /= engine::kDecimalRadix) {
      push_digit(static_cast<int>(rest % engine::kDecimalRadix), exponent);
    }
    add_header(negative, halves_.empty() ? 0 : exponent - 1, scale);
  }

  /// False if the number overflows the format.
  bool is_valid() const { return valid_; }
  engine::Value value() const {
    return engine::Value::of_bytes(halves_.data(), halves_.size() * sizeof(Half));
  }

 private:
  using Half = std::uint16_t;
  static constexpr std::size_t kInlineHalves = 16;

  /// Digits come least first, and `seal` turns them round.
  void push_digit(int digit, int& exponent) {
    if (digit != 0 || !halves_.empty()) halves_.push_back(static_cast<Half>(std::abs(digit)));
    ++exponent;
  }

  void add_header(bool negative, int weight, int scale) {
    constexpr int kWeights = 1 << Decimal::kShortWeightBits;
    valid_ = weight == static_cast<int16>(weight) && scale <= Decimal::kMaxScale;
    if (scale <= Decimal::kShortMaxScale && weight >= -kWeights / 2 && weight < kWeights / 2) {
      seal({static_cast<Half>(Decimal::kShort | (negative ? Decimal::kShortNegative : 0) |
                              (scale << Decimal::kShortWeightBits) | (weight & (kWeights - 1)))});
    } else {
      seal({static_cast<Half>(weight),
            static_cast<Half>((negative ? Decimal::kLongNegative : 0) | scale)});
    }
  }

  void seal(std::initializer_list<Half> reversed_header) {
    for (const Half half : reversed_header) halves_.push_back(half);
    halves_.resize(halves_.size() + VARHDRSZ / sizeof(Half));
    std::reverse(halves_.begin(), halves_.end());
    SET_VARSIZE(halves_.data(), halves_.size() * sizeof(Half));
  }

  boost::container::small_vector<Half, kInlineHalves> halves_;
  bool valid_ = true;
};

}  // namespace live_views::eval
