#include <bit>

#include "engine/groups/exact.hpp"
#include "eval/aggregates/method.hpp"

namespace live_views::eval {
namespace {

using engine::BinarySum;
using engine::nearest;
using engine::Row;
using engine::RowBuilder;
using engine::Value;
using engine::Weight;
using engine::Wide;

constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// What is counted apart from the sum. The square of a huge value can overflow.
enum Kind : std::uint8_t { ordinary, minus_zero, huge, minus_infinity, infinity, not_a_number };

/// A float as `mantissa * 2^exponent`, which is zero unless it is finite.
struct Binary {
  Binary(Value value, bool is_single) {
    constexpr int kFractionBits = std::numeric_limits<double>::digits - 1;
    constexpr int kLeastExponent = -1074;
    constexpr double kHuge = 1e140;
    const double number = is_single ? DatumGetFloat4(value.word()) : DatumGetFloat8(value.word());
    if (number == 0) {
      kind = std::signbit(number) ? minus_zero : ordinary;
    } else if (!std::isfinite(number)) {
      kind = std::isnan(number) ? not_a_number : number > 0 ? infinity : minus_infinity;
    } else {
      kind = std::abs(number) > kHuge ? huge : ordinary;
      const auto bits = std::bit_cast<uint64>(std::abs(number));
      const auto above_subnormal = std::max<uint64>(bits >> kFractionBits, 1) - 1;
      const uint64 significand = bits - (above_subnormal << kFractionBits);
      const int zeros = std::countr_zero(significand);
      mantissa = static_cast<int64>(significand >> zeros) * (number < 0 ? -1 : 1);
      exponent = kLeastExponent + static_cast<int>(above_subnormal) + zeros;
    }
  }

  Kind kind;
  int64 mantissa = 0;
  int exponent = 0;
};

struct FloatTotal {
  engine::Tally kinds;
  BinarySum sum;

  void add(const Binary& number, Weight weight) {
    kinds.add(number.kind, weight);
    sum.add(number.mantissa, number.exponent, weight);
  }

  bool is_finite() const { return kinds.greatest() <= huge; }

  template <class Float>
  Float value() const {
    switch (kinds.greatest()) {
      case not_a_number: return kNotANumber;
      case infinity: return kinds.count(minus_infinity) > 0 ? kNotANumber : kInfinity;
      case minus_infinity: return -kInfinity;
      default: return nearest<Float>(sum);
    }
  }

  /// The server keeps a sum of squares even for an average, and raises if that overflows.
  bool may_overflow() const { return kinds.total() > 1 && kinds.count(huge) > 0; }
};

class FloatSum final : public engine::AccumulatorOf<FloatTotal> {
 public:
  explicit FloatSum(const Invocation& call)
      : column_(call.arguments[0]), is_single_(call.type == FLOAT4OID) {}

  void add(void* state, Row row, Weight weight) override {
    const Value value = row[column_];
    if (!value.is_null()) of(state).add(Binary(value, is_single_), weight);
  }

 private:
  std::size_t column_;
  bool is_single_;
};

template <class Float, class Bits>
bool finish_sum(const FloatTotal& total, RowBuilder& out) {
  if (total.kinds.total() == 0) return succeed(out, Value::null());
  const Float sum =
      total.kinds.count(minus_zero) == total.kinds.total() ? -Float{0} : total.value<Float>();
  if (std::isinf(sum) && total.is_finite()) return false;
  return succeed(out, Value::of_integer(std::bit_cast<Bits>(sum)));
}

bool finish_average(const FloatTotal& total, RowBuilder& out) {
  if (total.kinds.total() == 0) return succeed(out, Value::null());
  const double mean = total.value<double>() / static_cast<double>(total.kinds.total());
  return !total.may_overflow() && succeed(out, Value::of_word(Float8GetDatum(mean)));
}

void add_product(BinarySum& sum, const Binary& left, const Binary& right, Weight weight) {
  sum.add(Wide{left.mantissa} * right.mantissa, left.exponent + right.exponent, weight);
}

/// The sum of the products of the deviations from the means.
double comoment(const FloatTotal& x, const FloatTotal& y, const BinarySum& products) {
  if (!x.is_finite() || !y.is_finite()) return kNotANumber;
  const Weight count = x.kinds.total();
  return nearest<double>(scaled_comoment(count, x.sum, y.sum, products), count);
}

struct Moments : FloatTotal {
  BinarySum squares;

  void add_with_square(const Binary& number, Weight weight) {
    add(number, weight);
    add_product(squares, number, number, weight);
  }

  /// The server's transition state for the same rows.
  std::array<double, 3> transition() const {
    if (kinds.total() == 0) return {};
    return {static_cast<double>(kinds.total()), value<double>(), comoment(*this, *this, squares)};
  }
};

class FloatMoments final : public engine::AccumulatorOf<Moments> {
 public:
  explicit FloatMoments(const Invocation& call)
      : column_(call.arguments[0]), is_single_(call.type == FLOAT4OID) {}

  void add(void* state, Row row, Weight weight) override {
    const Value value = row[column_];
    if (!value.is_null()) of(state).add_with_square(Binary(value, is_single_), weight);
  }

 private:
  std::size_t column_;
  bool is_single_;
};

struct JointMoments {
  Moments x;
  Moments y;
  BinarySum products;

  bool may_overflow() const { return x.may_overflow() || y.may_overflow(); }

  std::array<double, 6> transition() const {
    if (x.kinds.total() == 0) return {};
    const auto [count, x_sum, x_spread] = x.transition();
    const auto [y_count, y_sum, y_spread] = y.transition();
    return {count, x_sum, x_spread, y_sum, y_spread, comoment(x, y, products)};
  }
};

class Regression final : public engine::AccumulatorOf<JointMoments> {
 public:
  explicit Regression(const Invocation& call) : y_(call.arguments[0]), x_(call.arguments[1]) {}

  void add(void* state, Row row, Weight weight) override {
    if (row[x_].is_null() || row[y_].is_null()) return;
    const Binary x(row[x_], false);
    const Binary y(row[y_], false);
    of(state).x.add_with_square(x, weight);
    of(state).y.add_with_square(y, weight);
    add_product(of(state).products, x, y, weight);
  }

 private:
  std::size_t y_;
  std::size_t x_;
};

template <std::size_t kSize>
Value call_final(Oid function, const std::array<double, kSize>& transition) {
  std::array<Datum, kSize> elements{};
  std::ranges::transform(transition, elements.begin(), Float8GetDatum);
  ArrayType* array =
      construct_array(elements.data(), kSize, FLOAT8OID, sizeof(double), true, TYPALIGN_DOUBLE);
  FmgrInfo info;
  fmgr_info(function, &info);
  LOCAL_FCINFO(call, 1);
  InitFunctionCallInfoData(*call, &info, 1, InvalidOid, nullptr, nullptr);
  call->args[0] = {PointerGetDatum(array), false};
  const Datum result = FunctionCallInvoke(call);
  return call->isnull ? Value::null() : Value::of_word(result);
}

template <class Summary>
Method with_final(const char* summary, const Invocation& call, Oid final_function) {
  return method_of(summary, std::make_shared<Summary>(call),
                   [final_function](const auto& moments, RowBuilder& out) {
                     if (moments.may_overflow()) return false;
                     const auto transition = moments.transition();
                     return add_computed(out,
                                         [&] { return call_final(final_function, transition); });
                   });
}

std::optional<Method> choose(const Invocation& call) {
  if (call.name == "sum" || call.name == "avg") {
    const auto finish = call.name == "avg"       ? finish_average
                        : call.type == FLOAT4OID ? finish_sum<float, int32>
                                                 : finish_sum<double, int64>;
    return method_of("floats", std::make_shared<FloatSum>(call), finish);
  }
  switch (call.transition_function) {
    case F_FLOAT4_ACCUM:
    case F_FLOAT8_ACCUM: return with_final<FloatMoments>("moments", call, call.final_function);
    case F_FLOAT8_REGR_ACCUM: return with_final<Regression>("joint", call, call.final_function);
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<Method> float_method(const Invocation& call) {
  if (call.name.empty() || (call.type != FLOAT4OID && call.type != FLOAT8OID)) return std::nullopt;
  std::optional<Method> method = choose(call);
  if (method) method->order_matters = true;
  return method;
}

}  // namespace live_views::eval
