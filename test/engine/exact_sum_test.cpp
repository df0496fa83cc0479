#include "changing_input.hpp"
#include "engine/groups/exact.hpp"

namespace live_views::engine::testing {
namespace {

template <int kRadix>
void check_against_big_integers(int exponents) {
  Dice dice(exponents);
  ExactSum<kRadix> sum;
  BigInteger expected = 0;
  for (int step = 0; step < 3000; ++step) {
    const auto mantissa = static_cast<std::int64_t>(dice.generator()()) >> dice.below(64);
    const std::int64_t factor = dice.one_in(20) ? mantissa : 1;
    const auto exponent = static_cast<int>(dice.below(exponents));
    const Weight weight = dice.one_in(50) ? mantissa : dice.below(5) - 2;
    sum.add(Wide{mantissa} * factor, exponent - exponents, weight);
    expected += BigInteger(mantissa) * factor * weight * pow(BigInteger(kRadix), exponent);
    Exact<kRadix> difference = sum.total();
    difference += {-expected, -exponents};
    ASSERT_TRUE(difference.mantissa.is_zero()) << "step " << step;
  }
}

TEST(ExactSum, NeverRounds) {
  for (const int exponents : {1, 4, 30, 300}) {
    check_against_big_integers<2>(exponents);
    check_against_big_integers<kDecimalRadix>(exponents);
  }
}

TEST(ExactSum, RoundsOnceAsTheProcessorDoes) {
  Dice dice(1);
  for (int step = 0; step < 20000; ++step) {
    const std::int64_t left = dice.below(std::size_t{1} << 53);
    const std::int64_t right = dice.below(std::size_t{1} << 53) - (std::int64_t{1} << 52);
    const auto exponent = static_cast<int>(dice.below(200));
    BinarySum sum;
    sum.add(left, exponent, 1);
    sum.add(1, 900, 1);
    sum.add(right, 0, 1);
    sum.add(1, 900, -1);
    ASSERT_EQ(nearest<double>(sum),
              std::ldexp(static_cast<double>(left), exponent) + static_cast<double>(right));
    const Weight divisor = 1 + dice.below(1000000);
    ASSERT_EQ(nearest<double>(Exact<2>(right), divisor),
              static_cast<double>(right) / static_cast<double>(divisor));
  }
}

}  // namespace
}  // namespace live_views::engine::testing
