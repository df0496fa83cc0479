#include "engine/groups/extremes.hpp"
#include "eval/aggregates/method.hpp"
#include "eval/type_rules.hpp"

namespace live_views::eval {
namespace {

using engine::Row;
using engine::RowBuilder;
using engine::SortedRows;
using engine::SortedValues;
using engine::Value;
using engine::Weight;

/// Ascending and descending uses of one order share their values.
std::string summary_of(Oid ordering, Oid collation, bool descending) {
  const Oid ascending = descending ? pg::call([&] { return get_commutator(ordering); }) : ordering;
  if (!OidIsValid(ascending)) return {};
  return "values " + std::to_string(ascending) + " " + std::to_string(collation);
}

Method extreme_method(const Invocation& call) {
  const engine::SortColumn column =
      sort_column(call.arguments[0], call.sort_operator, call.collation, false);
  const bool last = column.descending;
  std::string summary = summary_of(call.sort_operator, call.collation, last);
  // Integers are so quickly compared that all can be kept in order.
  if (column.ordering != nullptr) {
    const auto extremes = std::make_shared<engine::Extremes>(column);
    return {summary.empty() ? summary : "extreme " + summary,
            {extremes, [extremes, last](void* state, Row /*label*/, RowBuilder& out) {
               return succeed(out, extremes->extreme(state, last));
             }}};
  }
  return method_of(std::move(summary), std::make_shared<SortedValues>(column),
                   [last](const SortedRows& values, RowBuilder& out) {
                     if (values.empty()) return succeed(out, Value::null());
                     return succeed(out,
                                    SortedValues::value_of(last ? values.back() : values.front()));
                   });
}

/// percentile_disc and percentile_cont, of one fraction or an array of them.
class Percentile {
 public:
  Percentile(const Invocation& call, bool descending)
      : fraction_(call.direct_arguments[0]),
        descending_(descending),
        continuous_(call.name == "percentile_cont"),
        element_type_(call.result_type) {
    pg::call([&] {
      Oid* types = nullptr;
      int count = 0;
      get_func_signature(call.function, &types, &count);
      of_array_ = types[0] == FLOAT8ARRAYOID;
      if (of_array_) element_type_ = get_element_type(call.result_type);
      get_typlenbyvalalign(element_type_, &element_.length, &element_.by_value, &alignment_);
    });
  }

  bool operator()(void* state, Row label, RowBuilder& out) const {
    const SortedRows& values = SortedValues::of(state);
    const Value fraction = label[fraction_];
    if (fraction.is_null() || (of_array_ && values.empty())) return succeed(out, Value::null());
    return add_computed(out, [&] {
      return of_array_ ? at_each(values, DatumGetArrayTypeP(to_datum(fraction)))
                       : at(values, DatumGetFloat8(to_datum(fraction)));
    });
  }

 private:
  Value nth(const SortedRows& values, double number) const {
    const auto position = static_cast<Weight>(number);
    return SortedValues::value_of(
        values.at_position(descending_ ? values.size() - 1 - position : position).entry);
  }

  Value at(const SortedRows& values, double fraction) const {
    if (!(fraction >= 0 && fraction <= 1)) {
      ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
              errmsg("percentile must be between 0 and 1"));
    }
    if (values.empty()) return Value::null();
    const auto count = static_cast<double>(values.size());
    if (!continuous_) return nth(values, std::max(std::ceil(fraction * count) - 1, 0.0));
    const double position = fraction * (count - 1);
    const Value low = nth(values, std::floor(position));
    const double beyond = position - std::floor(position);
    if (beyond == 0) return low;
    return between(to_datum(low), to_datum(nth(values, std::ceil(position))), beyond);
  }

  Value between(Datum low, Datum high, double share) const {
    if (element_type_ == FLOAT8OID) {
      const double start = DatumGetFloat8(low);
      return Value::of_word(Float8GetDatum(start + share * (DatumGetFloat8(high) - start)));
    }
    const Datum gap = DirectFunctionCall2(interval_mi, high, low);
    const Datum part = DirectFunctionCall2(interval_mul, gap, Float8GetDatum(share));
    return to_value(DirectFunctionCall2(interval_pl, part, low), false, kIntervalStorage);
  }

  Value at_each(const SortedRows& values, ArrayType* fractions) const {
    Datum* elements = nullptr;
    bool* nulls = nullptr;
    int count = 0;
    deconstruct_array(fractions, FLOAT8OID, sizeof(double), true, TYPALIGN_DOUBLE, &elements,
                      &nulls, &count);
    for (int index = 0; index < count; ++index) {
      if (!nulls[index]) elements[index] = to_datum(at(values, DatumGetFloat8(elements[index])));
    }
    ArrayType* result = construct_md_array(
        elements, nulls, ARR_NDIM(fractions), ARR_DIMS(fractions), ARR_LBOUND(fractions),
        element_type_, element_.length, element_.by_value, alignment_);
    return Value::of_bytes(result, VARSIZE(result));
  }

  std::size_t fraction_;
  bool descending_;
  bool continuous_;
  bool of_array_ = false;
  Oid element_type_;
  Storage element_{};
  char alignment_ = 0;
};

Method percentile_method(const Invocation& call) {
  const Oid ordering = call.within_group->sortop;
  const engine::SortColumn column =
      sort_column(call.arguments[0], ordering, call.within_group_collation, false);
  return {summary_of(ordering, call.within_group_collation, column.descending),
          {std::make_shared<SortedValues>(column), Percentile(call, column.descending)}};
}

}  // namespace

/// An aggregate may name any operator as its order, and may return another type than it sorts.
bool returns_first_in_order(const Invocation& call) {
  return OidIsValid(call.sort_operator) && call.arguments.size() == 1 && pg::call([&] {
           return OidIsValid(get_equality_op_for_ordering_op(call.sort_operator, nullptr)) &&
                  get_func_rettype(call.function) == call.type;
         });
}

std::optional<Method> ordered_method(const Invocation& call) {
  const bool is_percentile = call.name == "percentile_disc" || call.name == "percentile_cont";
  if (!is_percentile && !returns_first_in_order(call)) return std::nullopt;
  Method method = is_percentile ? percentile_method(call) : extreme_method(call);
  method.cost = Cost::logarithmic;
  return method;
}

}  // namespace live_views::eval
