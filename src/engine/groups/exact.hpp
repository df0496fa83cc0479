#pragma once

#include <boost/multiprecision/cpp_int.hpp>

#include "engine/groups/exact_sum.hpp"

namespace live_views::engine {

using BigInteger = boost::multiprecision::number<
    boost::multiprecision::cpp_int_backend<0, 0, boost::multiprecision::signed_magnitude,
                                           boost::multiprecision::unchecked,
                                           Allocator<boost::multiprecision::limb_type>>,
    boost::multiprecision::et_off>;

/// `mantissa * kRadix^exponent`.
template <int kRadix>
struct Exact : Metered {
  Exact(BigInteger digits = 0, int power = 0)  // NOLINT(*-explicit-*)
      : mantissa(std::move(digits)), exponent(power) {}

  Exact& operator+=(Exact other) {
    if (other.mantissa.is_zero()) return *this;
    if (mantissa.is_zero()) exponent = other.exponent;
    lower_exponent(std::min(exponent, other.exponent));
    other.lower_exponent(exponent);
    mantissa += other.mantissa;
    return *this;
  }
  friend Exact operator*(const Exact& left, const Exact& right) {
    return {left.mantissa * right.mantissa, left.exponent + right.exponent};
  }

  void lower_exponent(int lower) {
    const auto places = static_cast<unsigned>(exponent - lower);
    exponent = lower;
    if (places == 0) return;
    if constexpr (kRadix == 2) {
      mantissa <<= places;
    } else {
      mantissa *= pow(BigInteger(kRadix), places);
    }
  }

  BigInteger mantissa;
  int exponent;
};

/// `count` times the sum of `(x - mean of x) * (y - mean of y)`, from the sums of x, y and x * y.
template <int kRadix>
Exact<kRadix> scaled_comoment(Weight count, const ExactSum<kRadix>& x, const ExactSum<kRadix>& y,
                              const ExactSum<kRadix>& products) {
  Exact<kRadix> result = x.total() * y.total();
  result.mantissa = -result.mantissa;
  result += products.total() * Exact<kRadix>(count);
  return result;
}

/// The float or double nearest to `number / divisor`, which is infinite if that is too large.
template <class Float>
Float nearest(const Exact<2>& number, Weight divisor = 1) {
  if (number.mantissa.is_zero()) return 0;
  // The quotient keeps far more bits than a double, and its last one tells of any that were lost.
  constexpr int kKeptBits = 126;
  BigInteger magnitude = abs(number.mantissa);
  const int excess = static_cast<int>(msb(magnitude)) + 1 - kKeptBits;
  bool inexact = static_cast<int>(lsb(magnitude)) < excess;
  magnitude = excess > 0 ? magnitude >> excess : magnitude << -excess;
  const auto kept = static_cast<Wide>(magnitude);
  inexact = inexact || kept % divisor != 0;
  const auto rounded = static_cast<Float>((kept / divisor) | static_cast<int>(inexact));
  return std::ldexp(number.mantissa.sign() < 0 ? -rounded : rounded, number.exponent + excess);
}

template <class Float>
Float nearest(const BinarySum& sum) {
  if (!sum.is_small()) return nearest<Float>(sum.total());
  return std::ldexp(static_cast<Float>(sum.mantissa()), sum.exponent());
}

}  // namespace live_views::engine
