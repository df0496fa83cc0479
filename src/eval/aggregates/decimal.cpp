#include "engine/groups/exact.hpp"
#include "eval/aggregates/method.hpp"
#include "eval/packed_numeric.hpp"

namespace live_views::eval {
namespace {

using engine::BigInteger;
using engine::DecimalSum;
using engine::kDecimalRadix;
using engine::Row;
using engine::RowBuilder;
using engine::Value;
using engine::Weight;
using engine::Wide;
using Exact = engine::Exact<kDecimalRadix>;

constexpr int kPlacesInDigit = 4;

PackedNumeric pack_sum(const DecimalSum& sum, int scale) {
  if (sum.is_small()) return {sum.mantissa(), sum.exponent(), scale};
  const Exact total = sum.total();
  return {total.mantissa, total.exponent, scale};
}

bool add_packed(RowBuilder& out, const PackedNumeric& number) {
  return number.is_valid() && succeed(out, number.value());
}

bool add_divided(RowBuilder& out, const PackedNumeric& dividend, const PackedNumeric& divisor) {
  return dividend.is_valid() && add_computed(out, [&] {
           const Datum quotient = DirectFunctionCall2(numeric_div, to_datum(dividend.value()),
                                                      to_datum(divisor.value()));
           return to_value(quotient, false, kVariableLength);
         });
}

Exact exact_of(const Decimal& number) { return {number.mantissa<BigInteger>(), number.exponent()}; }

/// Finite values are tallied by scale, since a sum shows the largest. The others rank above.
constexpr int tally_kind(Decimal::Kind kind) {
  return Decimal::kMaxScale + 1 + static_cast<int>(kind);
}

struct DecimalTotal {
  engine::Tally kinds;
  DecimalSum sum;

  bool is_finite() const { return kinds.greatest() <= Decimal::kMaxScale; }
  int scale() const { return static_cast<int>(kinds.greatest()); }

  void add(const Decimal& number, Weight weight) {
    if (number.kind != Decimal::Kind::finite) return kinds.add(tally_kind(number.kind), weight);
    kinds.add(number.scale, weight);
    if (number.digits.size() <= Decimal::kNarrowDigits) {
      sum.add(number.mantissa<int64>(), number.exponent(), weight);
    } else if (number.digits.size() <= Decimal::kWideDigits) {
      sum.add(number.mantissa<Wide>(), number.exponent(), weight);
    } else {
      sum.add(exact_of(number), weight);
    }
  }
};

class NumericSum final : public engine::AccumulatorOf<DecimalTotal> {
 public:
  explicit NumericSum(std::size_t column) : column_(column) {}

  void add(void* state, Row row, Weight weight) override {
    const Value value = row[column_];
    if (!value.is_null()) of(state).add(Decimal(value), weight);
  }

 private:
  std::size_t column_;
};

std::uint16_t infinite_sum(const engine::Tally& kinds) {
  using Kind = Decimal::Kind;
  if (kinds.greatest() == tally_kind(Kind::minus_infinity)) return Decimal::kMinusInfinity;
  const bool undefined = kinds.greatest() == tally_kind(Kind::not_a_number) ||
                         kinds.count(tally_kind(Kind::minus_infinity)) > 0;
  return undefined ? Decimal::kNotANumber : Decimal::kInfinity;
}

bool finish_sum(const DecimalTotal& total, bool average, RowBuilder& out) {
  if (total.kinds.total() == 0) return succeed(out, Value::null());
  if (!total.is_finite()) return add_packed(out, PackedNumeric(infinite_sum(total.kinds)));
  const PackedNumeric sum = pack_sum(total.sum, total.scale());
  return average ? add_divided(out, sum, {total.kinds.total(), 0, 0}) : add_packed(out, sum);
}

struct DecimalMoments : DecimalTotal {
  DecimalSum squares;
};

/// Of numerics or integers.
class SumOfSquares final : public engine::AccumulatorOf<DecimalMoments> {
 public:
  explicit SumOfSquares(std::size_t column) : column_(column) {}

  void add(void* state, Row row, Weight weight) override {
    const Value value = row[column_];
    DecimalMoments& moments = of(state);
    if (value.kind() == Value::Kind::word) {
      moments.kinds.add(0, weight);
      moments.sum.add(value.integer(), 0, weight);
      moments.squares.add(Wide{value.integer()} * value.integer(), 0, weight);
    } else if (!value.is_null()) {
      const Decimal number(value);
      moments.add(number, weight);
      if (number.digits.size() <= Decimal::kNarrowDigits) {
        const auto mantissa = number.mantissa<int64>();
        moments.squares.add(Wide{mantissa} * mantissa, 2 * number.exponent(), weight);
      } else {
        const Exact exact = exact_of(number);
        moments.squares.add(exact * exact, weight);
      }
    }
  }

 private:
  std::size_t column_;
};

/// Rounded to the scale of its argument, which the server's own sqrt cannot be asked for.
PackedNumeric square_root(const Decimal& square) {
  const int digits = (square.scale + kPlacesInDigit - 1) / kPlacesInDigit;
  const BigInteger unit = pow(BigInteger(10), digits * kPlacesInDigit - square.scale);
  Exact scaled = exact_of(square);
  scaled.lower_exponent(-2 * digits);
  const BigInteger twice_root = sqrt(4 * scaled.mantissa) / unit;
  return {BigInteger((twice_root + 1) / 2 * unit), -digits, square.scale};
}

struct Spread {
  bool of_sample;
  bool as_deviation;
};

std::optional<Spread> spread_named(const std::string& name) {
  if (name == "variance" || name == "var_samp") return Spread{true, false};
  if (name == "stddev" || name == "stddev_samp") return Spread{true, true};
  if (name == "var_pop") return Spread{false, false};
  if (name == "stddev_pop") return Spread{false, true};
  return std::nullopt;
}

bool finish_spread(const DecimalMoments& moments, Spread spread, RowBuilder& out) {
  const Weight count = moments.kinds.total();
  const Weight freedom = spread.of_sample ? count - 1 : count;
  if (freedom <= 0) return succeed(out, Value::null());
  if (!moments.is_finite()) return add_packed(out, PackedNumeric(Decimal::kNotANumber));
  const Exact scaled = scaled_comoment(count, moments.sum, moments.sum, moments.squares);
  if (scaled.mantissa.is_zero()) return add_numeric(out, 0);
  const PackedNumeric dividend(scaled.mantissa, scaled.exponent, 2 * moments.scale());
  const PackedNumeric divisor(Wide{count} * freedom, 0, 0);
  if (!spread.as_deviation) return add_divided(out, dividend, divisor);
  RowBuilder variance;
  variance.start(1);
  return add_divided(variance, dividend, divisor) &&
         add_packed(out, square_root(Decimal(variance.finish()[0])));
}

}  // namespace

bool add_numeric(RowBuilder& out, Wide integer) { return add_packed(out, {integer, 0, 0}); }

bool add_quotient(RowBuilder& out, Wide sum, Weight count) {
  return add_divided(out, {sum, 0, 0}, {count, 0, 0});
}

std::optional<Method> decimal_method(const Invocation& call) {
  if (call.result_type != NUMERICOID) return std::nullopt;
  if (const std::optional<Spread> spread = spread_named(call.name)) {
    return method_of("decimal squares", std::make_shared<SumOfSquares>(call.arguments[0]),
                     [spread = *spread](const DecimalMoments& moments, RowBuilder& out) {
                       return finish_spread(moments, spread, out);
                     });
  }
  if (call.type != NUMERICOID || (call.name != "sum" && call.name != "avg")) return std::nullopt;
  return method_of("decimals", std::make_shared<NumericSum>(call.arguments[0]),
                   [average = call.name == "avg"](const DecimalTotal& total, RowBuilder& out) {
                     return finish_sum(total, average, out);
                   });
}

}  // namespace live_views::eval
