#include <bit>

#include "eval/aggregates/method.hpp"

extern "C" {
#include "utils/varbit.h"
}

namespace live_views::eval {
namespace {

using engine::IntegerTotal;
using engine::Row;
using engine::RowBuilder;
using engine::Value;
using engine::Weight;
using engine::Wide;
using engine::Word;

template <class Narrow>
bool fits(Wide number) {
  return number == static_cast<Narrow>(number);
}

Method integer_method(const Invocation& call) {
  const bool average = call.name == "avg";
  const bool as_numeric = call.result_type == NUMERICOID;
  return method_of("integers", std::make_shared<engine::IntegerSum>(call.arguments[0]),
                   [=](const IntegerTotal& total, RowBuilder& out) {
                     if (total.count == 0) return succeed(out, Value::null());
                     if (average) return add_quotient(out, total.sum, total.count);
                     if (as_numeric) return add_numeric(out, total.sum);
                     return fits<int64>(total.sum) &&
                            succeed(out, Value::of_integer(static_cast<int64>(total.sum)));
                   });
}

struct IntervalTotal {
  Wide time = 0;
  Wide days = 0;
  Wide months = 0;
  Weight count = 0;
  /// Values at the end of the range, which some versions take for infinity.
  Weight extremes = 0;
};

bool is_extreme(Wide months) { return months >= PG_INT32_MAX || months <= PG_INT32_MIN; }

class IntervalSum final : public engine::AccumulatorOf<IntervalTotal> {
 public:
  explicit IntervalSum(std::size_t column) : column_(column) {}

  void add(void* state, Row row, Weight weight) override {
    if (row[column_].is_null()) return;
    const auto& interval = *reinterpret_cast<const Interval*>(row[column_].data());
    IntervalTotal& total = of(state);
    total.time += Wide{interval.time} * weight;
    total.days += Wide{interval.day} * weight;
    total.months += Wide{interval.month} * weight;
    total.count += weight;
    if (is_extreme(interval.month)) total.extremes += weight;
  }

 private:
  std::size_t column_;
};

bool finish_interval(const IntervalTotal& total, bool average, RowBuilder& out) {
  if (total.count == 0) return succeed(out, Value::null());
  if (total.extremes > 0 || is_extreme(total.months) || !fits<int32>(total.days) ||
      !fits<int64>(total.time)) {
    return false;
  }
  const Interval sum{static_cast<int64>(total.time), static_cast<int32>(total.days),
                     static_cast<int32>(total.months)};
  if (!average) return succeed(out, Value::of_bytes(&sum, sizeof(sum)));
  return add_computed(out, [&] {
    const Datum count = Float8GetDatum(static_cast<double>(total.count));
    return to_value(DirectFunctionCall2(interval_div, PointerGetDatum(&sum), count), false,
                    kIntervalStorage);
  });
}

struct BitTotals {
  /// Rows by their number of bits.
  engine::Tally lengths;
  /// For each bit, the rows in which it is set. Grows with the highest one seen.
  engine::StateVector<Weight> ones;

  void count(Word bits, std::size_t first, Weight weight) {
    if (bits == 0) return;
    ones.resize(std::max<std::size_t>(ones.size(), first + std::bit_width(bits)));
    for (; bits != 0; bits &= bits - 1) ones[first + std::countr_zero(bits)] += weight;
  }
};

class BitCounts final : public engine::AccumulatorOf<BitTotals> {
 public:
  explicit BitCounts(std::size_t column) : column_(column) {}

  void add(void* state, Row row, Weight weight) override {
    const Value value = row[column_];
    BitTotals& totals = of(state);
    if (value.kind() == Value::Kind::word) {
      totals.lengths.add(0, weight);
      totals.count(value.word(), 0, weight);
    } else if (!value.is_null()) {
      const auto* bits = reinterpret_cast<const VarBit*>(value.data());
      totals.lengths.add(VARBITLEN(bits), weight);
      for (std::size_t index = 0; index < VARBITBYTES(bits); ++index) {
        totals.count(VARBITS(bits)[index], index * BITS_PER_BYTE, weight);
      }
    }
  }

 private:
  std::size_t column_;
};

/// Whether a bit of the result is set.
using BitRule = bool (*)(Weight ones, Weight rows);

BitRule bit_rule(const std::string& name) {
  if (name == "bit_and") return [](Weight ones, Weight rows) { return ones == rows; };
  if (name == "bit_or") return [](Weight ones, Weight /*rows*/) { return ones > 0; };
  if (name == "bit_xor") return [](Weight ones, Weight /*rows*/) { return ones % 2 != 0; };
  return nullptr;
}

Word combine_bits(const BitTotals& totals, BitRule rule, std::size_t first, std::size_t count) {
  Word bits = 0;
  for (std::size_t bit = 0; bit < count && first + bit < totals.ones.size(); ++bit) {
    bits |= static_cast<Word>(rule(totals.ones[first + bit], totals.lengths.total())) << bit;
  }
  return bits;
}

bool finish_bit_string(const BitTotals& totals, BitRule rule, RowBuilder& out) {
  const auto length = static_cast<int>(totals.lengths.greatest());
  if (totals.lengths.count(length) != totals.lengths.total()) return false;
  return add_computed(out, [&] {
    auto* bits = static_cast<VarBit*>(palloc0(VARBITTOTALLEN(length)));
    SET_VARSIZE(bits, VARBITTOTALLEN(length));
    VARBITLEN(bits) = length;
    for (std::size_t index = 0; index < VARBITBYTES(bits); ++index) {
      VARBITS(bits)[index] = combine_bits(totals, rule, index * BITS_PER_BYTE, BITS_PER_BYTE);
    }
    return Value::of_bytes(bits, VARSIZE(bits));
  });
}

Method bit_method(const Invocation& call, BitRule rule) {
  const bool is_string = call.type == BITOID;
  return method_of("bits", std::make_shared<BitCounts>(call.arguments[0]),
                   [=](const BitTotals& totals, RowBuilder& out) {
                     constexpr std::size_t kWordBits = std::numeric_limits<Word>::digits;
                     if (totals.lengths.total() == 0) return succeed(out, Value::null());
                     if (is_string) return finish_bit_string(totals, rule, out);
                     return succeed(out, Value::of_word(combine_bits(totals, rule, 0, kWordBits)));
                   });
}

}  // namespace

std::optional<Method> counting_method(const Invocation& call) {
  if (call.name == "count" || call.name == "regr_count") {
    return method_of(
        "count", std::make_shared<engine::Count>(call.arguments),
        [](Weight count, RowBuilder& out) { return succeed(out, Value::of_integer(count)); });
  }
  if (const BitRule rule = bit_rule(call.name)) return bit_method(call, rule);
  if (call.name != "sum" && call.name != "avg") return std::nullopt;
  switch (call.type) {
    case INT2OID:
    case INT4OID:
    case INT8OID:
    case MONEYOID: return integer_method(call);
    case INTERVALOID:
      return method_of("intervals", std::make_shared<IntervalSum>(call.arguments[0]),
                       [average = call.name == "avg"](const IntervalTotal& total, RowBuilder& out) {
                         return finish_interval(total, average, out);
                       });
    default: return std::nullopt;
  }
}

}  // namespace live_views::eval
