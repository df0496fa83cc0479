#pragma once

#include <array>
#include <memory>

#include "engine/row.hpp"

namespace live_views::engine {

/// Aligned to a word only, so that it can lie anywhere in a group's record.
__extension__ using Wide __attribute__((aligned(8))) = __int128;

/// A number of any size. Its definition, in exact.hpp, is slow to compile.
template <int kRadix>
struct Exact;

/// A sum of terms `mantissa * kRadix^exponent` that is never rounded. It stays in 128 bits while
/// it can, and moves the excess to a number of unlimited size.
template <int kRadix>
class ExactSum {
 public:
  void add(Wide mantissa, int exponent, Weight weight) {
    if (!add_in_place(mantissa, exponent, weight)) add_slowly(mantissa, exponent, weight);
  }
  void add(const Exact<kRadix>& term, Weight weight);

  Exact<kRadix> total() const;
  /// Whether `mantissa` and `exponent` are the whole sum.
  bool is_small() const { return excess_ == nullptr; }
  Wide mantissa() const { return mantissa_; }
  int exponent() const { return exponent_; }

 private:
  __extension__ using Aligned = __int128;
  struct Delete {
    void operator()(Exact<kRadix>* number) const noexcept;
  };

  static constexpr int kPowers = kRadix == 2 ? 127 : 10;
  static constexpr auto kPower = [] {
    std::array<Aligned, kPowers> powers{1};
    for (int index = 1; index < kPowers; ++index) powers[index] = powers[index - 1] * kRadix;
    return powers;
  }();

  /// Returns false if the result does not fit.
  static bool scale_up(Aligned& mantissa, int places) {
    if (places == 0) return true;
    return places > 0 && places < kPowers &&
           !__builtin_mul_overflow(mantissa, kPower[places], &mantissa);
  }

  bool add_in_place(Aligned term, int exponent, Weight weight) {
    if (term == 0) return true;
    if (!scale_up(term, exponent - exponent_)) return false;
    if (weight != 1 && __builtin_mul_overflow(term, Aligned{weight}, &term)) return false;
    if (__builtin_add_overflow(term, Aligned{mantissa_}, &term)) return false;
    mantissa_ = term;
    return true;
  }
  void add_slowly(Wide mantissa, int exponent, Weight weight);

  Wide mantissa_ = 0;
  std::unique_ptr<Exact<kRadix>, Delete> excess_;
  int exponent_ = 0;
};

inline constexpr int kDecimalRadix = 10000;
using BinarySum = ExactSum<2>;
using DecimalSum = ExactSum<kDecimalRadix>;

}  // namespace live_views::engine
