#include "plan/translate/time.hpp"

#include "eval/comparison.hpp"

namespace live_views::plan {
namespace {

/// Clocks go back by less than this when daylight saving ends.
constexpr int64 kZoneSlack = 3 * USECS_PER_HOUR;
/// The last four days of a month can all fall on the last day of another.
constexpr int64 kMonthSlack = 5 * USECS_PER_DAY;

struct FunctionCall {
  Oid function = InvalidOid;
  Expressions arguments = {};
};

FunctionCall as_call(const Node* node) {
  if (const auto* call = NODE_AS(FuncExpr, node)) return {call->funcid, elements(call->args)};
  const auto* call = NODE_AS(OpExpr, node);
  if (call == nullptr) return {};
  return {pg::call([&] { return get_opcode(call->opno); }), elements(call->args)};
}

bool is_one_of(Oid function, std::initializer_list<Oid> functions) {
  return std::ranges::count(functions, function) > 0;
}

bool is_epoch_of_interval(const FunctionCall& call) {
  if (call.function != F_EXTRACT_TEXT_INTERVAL) return false;
  const auto* field = NODE_AS(Const, call.arguments[0]);
  return field != nullptr && !field->constisnull && pg::call([&] {
           return pg_strcasecmp(TextDatumGetCString(field->constvalue), "epoch") == 0;
         });
}

/// How to get a reading of the clock from a timestamptz.
struct Reading {
  Oid cast;
  Oid rounding;
};

std::optional<Reading> reading_of(const Node* node) {
  const Reading itself{InvalidOid, F_TIMESTAMPTZ_TIMESTAMPTZ_INT4};
  if (const auto* call = NODE_AS(FuncExpr, node)) {
    const bool is_now =
        is_one_of(call->funcid, {F_NOW, F_TRANSACTION_TIMESTAMP, F_STATEMENT_TIMESTAMP});
    return is_now ? std::optional(itself) : std::nullopt;
  }
  const auto* value = NODE_AS(SQLValueFunction, node);
  switch (value == nullptr ? InvalidOid : value->type) {
    case TIMESTAMPTZOID: return itself;
    case TIMESTAMPOID: return Reading{F_TIMESTAMP_TIMESTAMPTZ, F_TIMESTAMP_TIMESTAMP_INT4};
    case DATEOID: return Reading{F_DATE_TIMESTAMPTZ, InvalidOid};
    case TIMETZOID: return Reading{F_TIMETZ_TIMESTAMPTZ, F_TIMETZ_TIMETZ_INT4};
    case TIMEOID: return Reading{F_TIME_TIMESTAMPTZ, F_TIME_TIME_INT4};
    default: return std::nullopt;
  }
}

Node* interval_constant(int64 microseconds) {
  auto* interval = static_cast<Interval*>(pg::call([] { return palloc0(sizeof(Interval)); }));
  interval->time = microseconds;
  return make_constant(INTERVALOID, PointerGetDatum(interval));
}

/// How far the call can go back while its one varying argument, at `index`, goes forward. Nothing
/// if it does not follow that argument.
std::optional<int64> own_slack(const FunctionCall& call, std::size_t index) {
  if (index == 0 && is_one_of(call.function, {F_TIMESTAMPTZ_PL_INTERVAL, F_TIMESTAMPTZ_MI_INTERVAL,
                                              F_TIMESTAMP_PL_INTERVAL, F_TIMESTAMP_MI_INTERVAL,
                                              F_DATE_PL_INTERVAL, F_DATE_MI_INTERVAL})) {
    const Interval* step = DatumGetIntervalP(NODE_AS(Const, call.arguments[1])->constvalue);
    if (step->month != 0) return kMonthSlack;
    return step->day == 0 ? 0 : kZoneSlack;
  }
  if (index == 0 && is_one_of(call.function, {F_DATE_PLI, F_DATE_MII, F_TIMESTAMP_DATE,
                                              F_DATE_TIMESTAMP, F_TIMESTAMPTZ_MI, F_TIMESTAMP_MI,
                                              F_INTERVAL_PL, F_INTERVAL_MI, F_DATE_MI})) {
    return 0;
  }
  if (index == 1 && is_one_of(call.function, {F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP,
                                              F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ,
                                              F_DATE_TRUNC_TEXT_TIMESTAMP})) {
    return 0;
  }
  if (index == 1 && is_epoch_of_interval(call)) return 0;
  const bool changes_zone =
      index == 0 ? is_one_of(call.function, {F_TIMESTAMP_TIMESTAMPTZ, F_TIMESTAMPTZ_TIMESTAMP,
                                             F_DATE_TIMESTAMPTZ, F_TIMESTAMPTZ_DATE})
                 : index == 1 &&
                       is_one_of(call.function,
                                 {F_DATE_TRUNC_TEXT_TIMESTAMPTZ, F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT,
                                  F_TIMEZONE_TEXT_TIMESTAMP, F_TIMEZONE_TEXT_TIMESTAMPTZ});
  return changes_zone ? std::optional(kZoneSlack) : std::nullopt;
}

/// By how much of the clock's time the expression can go back.
std::optional<int64> slack_of(const Node* expression) {
  if (reads_clock(expression)) {
    const Oid type = type_of(expression);
    if (type == TIMEOID || type == TIMETZOID) return std::nullopt;
    return type == TIMESTAMPTZOID ? 0 : kZoneSlack;
  }
  const FunctionCall call = as_call(expression);
  const auto varies = [](const Node* argument) {
    const auto* constant = NODE_AS(Const, argument);
    return constant == nullptr || constant->constisnull;
  };
  if (std::ranges::count_if(call.arguments, varies) != 1) return std::nullopt;
  const auto varying = std::ranges::find_if(call.arguments, varies);
  const std::optional<int64> own = own_slack(call, varying - call.arguments.begin());
  const std::optional<int64> inner = own ? slack_of(*varying) : std::nullopt;
  return inner ? std::optional(*own + *inner) : std::nullopt;
}

/// The time between the clock and something else.
struct Elapsed {
  FunctionCall difference;
  std::size_t clock;
  /// The first argument of EXTRACT, where the time is taken in seconds.
  Node* epoch;

  static std::optional<Elapsed> of(const Node* expression) {
    const FunctionCall outer = as_call(expression);
    const bool in_seconds = is_epoch_of_interval(outer);
    const FunctionCall call = in_seconds ? as_call(outer.arguments[1]) : outer;
    if (!is_one_of(call.function, {F_TIMESTAMPTZ_MI, F_TIMESTAMP_MI, F_DATE_MI}))
      return std::nullopt;
    const std::size_t clock = reads_clock(call.arguments[0]) ? 0 : 1;
    if (!reads_clock(call.arguments[clock])) return std::nullopt;
    return Elapsed{call, clock, in_seconds ? outer.arguments[0] : nullptr};
  }

  /// An operand, measured from a fixed origin in the same way.
  Node* since_origin(std::size_t index) const {
    Node* time = difference.arguments[index];
    Node* span = call_function(difference.function, {time, make_constant(type_of(time), 0)});
    return epoch == nullptr ? span : call_function(F_EXTRACT_TEXT_INTERVAL, {epoch, span});
  }
};

Node* shifted(Node* span, Node* by, bool adds) {
  switch (type_of(span)) {
    case INT4OID: return call_function(adds ? F_INT4PL : F_INT4MI, {span, by});
    case NUMERICOID: return call_function(adds ? F_NUMERIC_ADD : F_NUMERIC_SUB, {span, by});
    default: return call_function(adds ? F_INTERVAL_PL : F_INTERVAL_MI, {span, by});
  }
}

}  // namespace

bool reads_clock(const Node* node) { return reading_of(node).has_value(); }

Node* at_time(const Node* expression, Node* now) {
  return pg::rewrite(expression, [&](Node* node) -> Node* {
    const std::optional<Reading> reading = reading_of(node);
    if (!reading) return nullptr;
    Node* value = OidIsValid(reading->cast) ? call_function(reading->cast, {now}) : now;
    const auto* function = NODE_AS(SQLValueFunction, node);
    if (function == nullptr || function->typmod < 0) return value;
    return call_function(reading->rounding, {value, int4_constant(function->typmod)});
  });
}

Node* lowest_future_value(const Node* expression, Node* now) {
  const std::optional<int64> slack = slack_of(expression);
  if (!slack) return nullptr;
  return at_time(expression,
                 call_function(F_TIMESTAMPTZ_MI_INTERVAL, {now, interval_constant(*slack)}));
}

// Intervals compare by their length alone, so both times can be measured from a fixed origin:
//   now - x < c   is   now - origin < (x - origin) + c
//   x - now < c   is   (x - origin) - c < now - origin
// An infinite x is treated by either form alike.
Node* separate_clock(const Node* test) {
  const auto* comparison = NODE_AS(OpExpr, test);
  const std::optional<eval::Comparison> rule = eval::Comparison::of(comparison);
  if (!rule || rule->left_type != rule->right_type) return nullptr;
  for (const int side : {0, 1}) {
    const std::optional<Elapsed> elapsed = Elapsed::of(operand(comparison, side));
    if (!elapsed) continue;
    const bool is_age = elapsed->clock == 0;
    Expressions sides(2);
    sides[is_age ? side : 1 - side] = elapsed->since_origin(elapsed->clock);
    sides[is_age ? 1 - side : side] =
        shifted(elapsed->since_origin(1 - elapsed->clock), operand(comparison, 1 - side), is_age);
    OpExpr* separated = flat_copy_of(comparison);
    separated->args = make_list(sides);
    return pg::as_node(separated);
  }
  return nullptr;
}

}  // namespace live_views::plan
