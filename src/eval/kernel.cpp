#include "eval/kernel.hpp"

#include <string_view>

#include "eval/comparison.hpp"
#include "eval/datum.hpp"
#include "eval/packed_numeric.hpp"
#include "eval/type_rules.hpp"
#include "pg/guard.hpp"
#include "pg/list.hpp"
#include "pg/nodes.hpp"

extern "C" {
#include "catalog/pg_opfamily.h"
}

namespace live_views::eval {

/// An integer, a truth value, the address of a text, or a numeric of `number * 10000^exponent`.
struct Scalar {
  int64 number = 0;
  int32 exponent = 0;
  int32 scale = 0;
};

/// Arithmetic on narrow integers overflows beyond 32 bits.
enum class Form : uint8 { narrow, wide, boolean, numeric, text };
enum class Opcode : uint8 {
  constant,
  read,
  same,
  add,
  subtract,
  multiply,
  compare,
  equal_text,
  equal_padded,
  all,
  any,
  negate
};

namespace {

using engine::Comparator;

std::optional<Form> form_of(Oid type) {
  switch (type) {
    case INT2OID:
    case INT4OID:
    case DATEOID: return Form::narrow;
    case INT8OID:
    case TIMESTAMPOID:
    case TIMESTAMPTZOID: return Form::wide;
    case BOOLOID: return Form::boolean;
    case NUMERICOID: return Form::numeric;
    case TEXTOID:
    case VARCHAROID:
    case BPCHAROID: return Form::text;
    default: return std::nullopt;
  }
}

std::optional<Opcode> operation_of(Oid function) {
  switch (function) {
    case F_INT4PL:
    case F_INT8PL:
    case F_INT48PL:
    case F_INT84PL:
    case F_NUMERIC_ADD: return Opcode::add;
    case F_INT4MI:
    case F_INT8MI:
    case F_INT48MI:
    case F_INT84MI:
    case F_NUMERIC_SUB: return Opcode::subtract;
    case F_INT4MUL:
    case F_INT8MUL:
    case F_INT48MUL:
    case F_INT84MUL:
    case F_NUMERIC_MUL: return Opcode::multiply;
    case F_INT4_INT2:
    case F_INT8_INT2:
    case F_INT8_INT4:
    case F_NUMERIC_INT2:
    case F_NUMERIC_INT4:
    case F_NUMERIC_INT8: return Opcode::same;
    default: return std::nullopt;
  }
}

/// Far inside the limits of the server's format, so that no product of a few comes near them.
constexpr int kMostPlaces = 100;

bool is_ordinary(const Scalar& value) {
  return value.scale <= kMostPlaces && std::abs(value.exponent) <= kMostPlaces;
}

/// The datum is flat, with a four-byte header.
bool unpack_scalar(Datum datum, Form form, Scalar& value) {
  value = {static_cast<int64>(datum)};
  if (form != Form::numeric) return true;
  const char* bytes = DatumGetPointer(datum);
  const Decimal number(engine::Value::of_bytes(bytes, VARSIZE(bytes)));
  if (number.kind != Decimal::Kind::finite || number.digits.size() > Decimal::kNarrowDigits)
    return false;
  value = {number.mantissa<int64>(), number.exponent(), number.scale};
  return is_ordinary(value);
}

/// Gives both the lower of their exponents.
bool align_exponents(Scalar& left, Scalar& right) {
  Scalar& higher = left.exponent > right.exponent ? left : right;
  for (const int lower = std::min(left.exponent, right.exponent); higher.exponent > lower;
       --higher.exponent) {
    if (__builtin_mul_overflow(higher.number, engine::kDecimalRadix, &higher.number)) return false;
  }
  return true;
}

std::string_view characters(const Scalar& text, bool is_padded) {
  const char* bytes = DatumGetPointer(static_cast<Datum>(text.number));
  const std::string_view all(bytes + VARHDRSZ, VARSIZE(bytes) - VARHDRSZ);
  return is_padded ? all.substr(0, all.find_last_not_of(' ') + 1) : all;
}

/// A bit for each of less, equal and greater under which the comparator holds.
uint8 outcomes_of(Comparator comparator) {
  constexpr std::array<uint8, 6> kOutcomes = {0b001, 0b011, 0b010, 0b110, 0b100, 0b101};
  return kOutcomes.at(static_cast<std::size_t>(comparator));
}

}  // namespace

struct Kernel::Term {
  Opcode operation;
  Form form;
  uint8 outcomes = 0;
  /// For `read`, its number is the register's.
  Scalar constant = {};
  std::vector<Term> operands = {};

  static std::optional<Term> of(const Node* node, int depth);
  static std::optional<Term> of_call(Oid function, Form form, const List* arguments, int depth);
  static std::optional<Term> of_comparison(const OpExpr* test, int depth);
  static std::optional<Term> of_list_test(const ScalarArrayOpExpr* test, int depth);
  static std::optional<Term> with_operands(Term term, const List* arguments, int depth);

  /// False where the server has to be asked.
  [[gnu::always_inline]] bool evaluate(const ParamExecData* registers, Scalar& result) const {
    if (operation == Opcode::constant) {
      result = constant;
      return true;
    }
    if (operation != Opcode::read) return compute(registers, result);
    const ParamExecData& source = registers[constant.number];
    return !source.isnull && unpack_scalar(source.value, form, result);
  }
  bool compute(const ParamExecData* registers, Scalar& result) const;
  bool combine(Scalar& left, Scalar& right) const;
};

std::optional<Kernel::Term> Kernel::Term::with_operands(Term term, const List* arguments,
                                                        int depth) {
  for (const Node* argument : pg::Each<Node>(arguments)) {
    std::optional<Term> operand = of(argument, depth + 1);
    if (!operand) return std::nullopt;
    term.operands.push_back(std::move(*operand));
  }
  return term;
}

std::optional<Kernel::Term> Kernel::Term::of_call(Oid function, Form form, const List* arguments,
                                                  int depth) {
  const std::optional<Opcode> operation = operation_of(function);
  return operation ? with_operands({*operation, form}, arguments, depth) : std::nullopt;
}

std::optional<Kernel::Term> Kernel::Term::of_comparison(const OpExpr* test, int depth) {
  const std::optional<Comparison> comparison = Comparison::of(test);
  // Another operator class can give a type any order.
  if (!comparison || test->opno >= FirstGenbkiObjectId || comparison->family >= FirstGenbkiObjectId)
    return std::nullopt;
  const std::optional<Form> form = form_of(comparison->left_type);
  if (!form || !(comparison->left_type == comparison->right_type ||
                 comparison->family == INTEGER_BTREE_FAM_OID)) {
    return std::nullopt;
  }
  Term term{Opcode::compare, Form::boolean, outcomes_of(comparison->comparator)};
  if (form == Form::text) {
    const bool is_equality = comparison->comparator == Comparator::equal ||
                             comparison->comparator == Comparator::unequal;
    if (!is_equality || !is_deterministic(comparison->collation)) return std::nullopt;
    term.operation = comparison->left_type == BPCHAROID ? Opcode::equal_padded : Opcode::equal_text;
  }
  return with_operands(std::move(term), test->args, depth);
}

/// `x IN (1, 2)` is `x = 1 OR x = 2`. The server hashes longer lists.
std::optional<Kernel::Term> Kernel::Term::of_list_test(const ScalarArrayOpExpr* test, int depth) {
  constexpr int kLongestList = 8;
  const auto* list = NODE_AS(Const, lsecond(test->args));
  if (list == nullptr || list->constisnull || list->consttype == BOOLARRAYOID) return std::nullopt;
  const List* comparisons = pg::call([&]() -> List* {
    ArrayType* array = DatumGetArrayTypeP(list->constvalue);
    if (ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) > kLongestList) return NIL;
    const Storage storage = Storage::of(ARR_ELEMTYPE(array));
    List* each = NIL;
    Datum value = 0;
    bool is_null = false;
    for (ArrayIterator next = array_create_iterator(array, 0, nullptr);
         array_iterate(next, &value, &is_null);) {
      Const* element = makeConst(ARR_ELEMTYPE(array), -1, list->constcollid, storage.length, value,
                                 is_null, storage.by_value);
      each = lappend(
          each, make_opclause(test->opno, BOOLOID, false, static_cast<Expr*>(linitial(test->args)),
                              &element->xpr, InvalidOid, test->inputcollid));
    }
    return each;
  });
  if (comparisons == NIL) return std::nullopt;
  return with_operands({test->useOr ? Opcode::any : Opcode::all, Form::boolean}, comparisons,
                       depth);
}

std::optional<Kernel::Term> Kernel::Term::of(const Node* node, int depth) {
  constexpr int kDeepest = 16;
  const Oid type = pg::call([&] { return exprType(node); });
  const std::optional<Form> form = form_of(type);
  if (!form || depth > kDeepest) return std::nullopt;
  if (const auto* parameter = NODE_AS(Param, node)) {
    return Term{Opcode::read, *form, 0, {parameter->paramid}};
  }
  if (const auto* constant = NODE_AS(Const, node); constant != nullptr && !constant->constisnull) {
    const Datum flat = pg::call(
        [&] { return to_datum(to_value(constant->constvalue, false, Storage::of(type))); });
    Term term{Opcode::constant, *form};
    return unpack_scalar(flat, *form, term.constant) ? std::optional(term) : std::nullopt;
  }
  if (const auto* relabel = NODE_AS(RelabelType, node)) {
    const std::optional<Term> inner = of(pg::as_node(relabel->arg), depth + 1);
    return inner && inner->form == *form ? inner : std::nullopt;
  }
  if (const auto* call = NODE_AS(FuncExpr, node))
    return of_call(call->funcid, *form, call->args, depth);
  if (const auto* call = NODE_AS(OpExpr, node)) {
    if (*form == Form::boolean) return of_comparison(call, depth);
    return of_call(pg::call([&] { return get_opcode(call->opno); }), *form, call->args, depth);
  }
  if (const auto* test = NODE_AS(ScalarArrayOpExpr, node)) return of_list_test(test, depth);
  const auto* logic = NODE_AS(BoolExpr, node);
  if (logic == nullptr) return std::nullopt;
  const Opcode operation = logic->boolop == AND_EXPR  ? Opcode::all
                           : logic->boolop == OR_EXPR ? Opcode::any
                                                      : Opcode::negate;
  return with_operands({operation, Form::boolean}, logic->args, depth);
}

bool Kernel::Term::compute(const ParamExecData* registers, Scalar& result) const {
  if (!operands.front().evaluate(registers, result)) return false;
  switch (operation) {
    case Opcode::same: return true;
    case Opcode::negate: result.number = result.number == 0 ? 1 : 0; return true;
    case Opcode::all:
    case Opcode::any:
      for (auto next = operands.begin() + 1;
           next != operands.end() && (result.number != 0) == (operation == Opcode::all); ++next) {
        if (!next->evaluate(registers, result)) return false;
      }
      return true;
    default: {
      Scalar right;
      return operands.back().evaluate(registers, right) && combine(result, right);
    }
  }
}

/// Leaves the result in `left`.
inline bool Kernel::Term::combine(Scalar& left, Scalar& right) const {
  bool overflows = false;
  if (operation == Opcode::equal_text || operation == Opcode::equal_padded) {
    const bool is_padded = operation == Opcode::equal_padded;
    left = {(outcomes >> (characters(left, is_padded) == characters(right, is_padded) ? 1 : 0)) &
            1};
    return true;
  }
  if (operation == Opcode::multiply) {
    overflows = __builtin_mul_overflow(left.number, right.number, &left.number);
    left.exponent += right.exponent;
    left.scale += right.scale;
  } else if (left.exponent != right.exponent && !align_exponents(left, right)) {
    return false;
  } else if (operation == Opcode::compare) {
    const int outcome = static_cast<int>(left.number >= right.number) +
                        static_cast<int>(left.number > right.number);
    left = {(outcomes >> outcome) & 1};
    return true;
  } else {
    overflows = operation == Opcode::add
                    ? __builtin_add_overflow(left.number, right.number, &left.number)
                    : __builtin_sub_overflow(left.number, right.number, &left.number);
    left.scale = std::max(left.scale, right.scale);
  }
  return !overflows && is_ordinary(left) &&
         (form != Form::narrow || std::in_range<int32>(left.number));
}

Kernel::Kernel(std::unique_ptr<Term> root) : root_(std::move(root)) {}
Kernel::~Kernel() = default;

std::unique_ptr<Kernel> Kernel::of(const Node* expression) {
  std::optional<Term> root = Term::of(expression, 0);
  if (!root || root->form == Form::text) return nullptr;
  return std::make_unique<Kernel>(std::make_unique<Term>(std::move(*root)));
}

bool Kernel::run(const ParamExecData* registers, engine::Value& answer) {
  Scalar result;
  if (!root_->evaluate(registers, result)) return false;
  answer = engine::Value::of_integer(result.number);
  if (root_->form != Form::numeric) return true;
  const PackedNumeric packed(result.number, result.exponent, result.scale);
  std::memcpy(numeric_.data(), packed.value().data(), packed.value().size());
  answer = engine::Value::of_bytes(numeric_.data(), packed.value().size());
  return true;
}

}  // namespace live_views::eval
