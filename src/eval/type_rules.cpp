#include "eval/type_rules.hpp"

#include <bit>
#include <string_view>

#include "eval/datum.hpp"
#include "eval/not_incremental.hpp"
#include "eval/numeric.hpp"
#include "pg/collation.hpp"
#include "pg/memory.hpp"

extern "C" {
#include "utils/sortsupport.h"
}

namespace live_views::eval {
namespace {

using engine::Value;
using engine::Word;

template <class T>
int three_way(T left, T right) {
  return static_cast<int>(left > right) - static_cast<int>(left < right);
}

std::int64_t in_signed_order(Word word) {
  return static_cast<std::int64_t>(word ^ (Word{1} << 63));
}

/// Equality and order of a type that is handled without calling the server.
class NativeRules : public engine::Equivalence, public engine::Ordering {
 public:
  bool equal(Value left, Value right) const final { return compare(left, right) == 0; }
};

class NumericRules final : public NativeRules {
 public:
  Word hash(Value value) const override {
    const Decimal number(value);
    if (number.digits.empty()) return static_cast<Word>(number.kind);
    Word packed = 0;
    for (const std::uint16_t digit : number.digits) packed = packed * kHashFactor + digit;
    return engine::mix_hash(static_cast<Word>(number.weight) << 32,
                            number.negative ? ~packed : packed);
  }

  int compare(Value left_value, Value right_value) const override {
    const Decimal left(left_value);
    const Decimal right(right_value);
    if (left.kind != right.kind) return three_way(left.kind, right.kind);
    if (left.sign() != right.sign()) return three_way(left.sign(), right.sign());
    if (left.weight != right.weight) return left.sign() * three_way(left.weight, right.weight);
    const auto order = std::lexicographical_compare_three_way(
        left.digits.begin(), left.digits.end(), right.digits.begin(), right.digits.end());
    return left.sign() *
           (static_cast<int>(std::is_gt(order)) - static_cast<int>(std::is_lt(order)));
  }

  /// Seven bits of weight, then four digits.
  std::int64_t abbreviate(Value value) const override {
    constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();
    constexpr int kWeights = 128;
    constexpr int kDigitBits = 14;
    const Decimal number(value);
    if (number.kind == Decimal::Kind::minus_infinity) return -kLargest;
    if (number.kind != Decimal::Kind::finite) return kLargest;
    std::int64_t packed = number.weight + kWeights / 2;
    if (packed < 0) return 0;
    if (packed >= kWeights) return number.sign() * kLargest;
    for (std::size_t index = 0; index < 4; ++index) {
      packed = (packed << kDigitBits) | (index < number.digits.size() ? number.digits[index] : 0);
    }
    return number.sign() * packed;
  }

 private:
  static constexpr Word kHashFactor = 10007;
};

/// For types whose abbreviation is the whole truth.
class AbbreviatedRules : public NativeRules {
 public:
  Word hash(Value value) const final { return static_cast<Word>(abbreviate(value)); }
  int compare(Value left, Value right) const final {
    return three_way(abbreviate(left), abbreviate(right));
  }
};

/// Both zeros are equal, and so are all NaNs, which come last.
template <class Float, class Bits>
class FloatRules final : public AbbreviatedRules {
 public:
  std::int64_t abbreviate(Value value) const override {
    const auto bits = static_cast<Bits>(value.word());
    if (std::isnan(std::bit_cast<Float>(bits))) return std::numeric_limits<Bits>::max();
    return bits < 0 ? -(bits & std::numeric_limits<Bits>::max()) : bits;
  }
};

/// Bytes compared as unsigned numbers: text in the C collation, and char(n) without its padding.
class ByteRules final : public NativeRules {
 public:
  ByteRules(std::size_t header, bool padded) : header_(header), padded_(padded) {}

  Word hash(Value value) const override {
    const std::string_view bytes = content(value);
    return Value::of_bytes(bytes.data(), bytes.size()).hash();
  }
  int compare(Value left, Value right) const override {
    return content(left).compare(content(right));
  }
  std::int64_t abbreviate(Value value) const override {
    const std::string_view bytes = content(value);
    Word packed = 0;
    for (std::size_t index = 0; index < sizeof(Word); ++index) {
      packed = (packed << 8) | (index < bytes.size() ? static_cast<uint8>(bytes[index]) : 0);
    }
    return in_signed_order(packed);
  }

 private:
  std::string_view content(Value value) const {
    const std::string_view bytes(value.data() + header_, value.size() - header_);
    return padded_ ? bytes.substr(0, bytes.find_last_not_of(' ') + 1) : bytes;
  }

  std::size_t header_;
  bool padded_;
};

/// Memory for calls of a type's own functions: one for what they cache, one for what they leak.
class CallMemory {
 public:
  MemoryContext lasting() const { return lasting_.get(); }

  template <class Body>
  auto call(Body body) const {
    const pg::MemoryScope scope(scratch_);
    const auto result = pg::call(body);
    scratch_.reset();
    return result;
  }

 private:
  pg::OwnedMemory lasting_;
  pg::OwnedMemory scratch_;
};

class ServerEquivalence final : public engine::Equivalence {
 public:
  ServerEquivalence(Oid equal, Oid hash, Oid collation) : collation_(collation) {
    pg::call([&] {
      fmgr_info_cxt(equal, &equal_, memory_.lasting());
      fmgr_info_cxt(hash, &hash_, memory_.lasting());
    });
  }

  Word hash(Value value) const override {
    return memory_.call(
        [&] { return DatumGetUInt32(FunctionCall1Coll(&hash_, collation_, to_datum(value))); });
  }
  bool equal(Value left, Value right) const override {
    return memory_.call([&] {
      return DatumGetBool(FunctionCall2Coll(&equal_, collation_, to_datum(left), to_datum(right)));
    });
  }

 private:
  CallMemory memory_;
  Oid collation_;
  mutable FmgrInfo equal_{};
  mutable FmgrInfo hash_{};
};

class ServerOrdering final : public engine::Ordering {
 public:
  ServerOrdering(Oid ordering, Oid collation) {
    support_.ssup_cxt = memory_.lasting();
    support_.ssup_collation = collation;
    support_.abbreviate = true;
    pg::call([&] { PrepareSortSupportFromOrderingOp(ordering, &support_); });
    if (support_.abbrev_converter == nullptr) return;
    abbreviates_ = support_.comparator == ssup_datum_unsigned_cmp;
    support_.comparator = support_.abbrev_full_comparator;
  }

  /// The comparator itself is ascending, whichever operator it came from.
  int compare(Value left, Value right) const override {
    if (left == right) return 0;
    return memory_.call(
        [&] { return support_.comparator(to_datum(left), to_datum(right), &support_); });
  }
  std::int64_t abbreviate(Value value) const override {
    if (!abbreviates_) return 0;
    return in_signed_order(
        memory_.call([&] { return support_.abbrev_converter(to_datum(value), &support_); }));
  }
  bool is_descending() const { return support_.ssup_reverse; }

 private:
  CallMemory memory_;
  mutable SortSupportData support_{};
  bool abbreviates_ = false;
};

bool sorts_as_bytes(Oid collation) {
  return OidIsValid(collation) && pg::call([&] { return pg::collation_is_c(collation); });
}

Oid function_of(Oid operator_id) {
  return pg::call([&] { return get_opcode(operator_id); });
}

/// Whether this equality belongs to a type whose words order as signed integers.
bool is_integer_equality(Oid function) {
  constexpr std::array kFunctions = {F_BOOLEQ,  F_INT2EQ,  F_INT4EQ,       F_INT8EQ,
                                     F_INT24EQ, F_INT42EQ, F_INT28EQ,      F_INT82EQ,
                                     F_INT48EQ, F_INT84EQ, F_TIMESTAMP_EQ, F_TIMESTAMPTZ_EQ,
                                     F_DATE_EQ, F_TIME_EQ, F_CASH_EQ};
  return std::ranges::count(kFunctions, function) > 0;
}

/// By the type's equality function. Null if the server has to be asked.
std::shared_ptr<const NativeRules> native_rules(Oid function, bool text_is_bytes) {
  switch (function) {
    case F_NUMERIC_EQ: return std::make_shared<NumericRules>();
    case F_FLOAT4EQ: return std::make_shared<FloatRules<float, int32>>();
    case F_FLOAT8EQ: return std::make_shared<FloatRules<double, int64>>();
    case F_UUID_EQ: return std::make_shared<ByteRules>(0, false);
    case F_BYTEAEQ: return std::make_shared<ByteRules>(VARHDRSZ, false);
    case F_TEXTEQ:
    case F_BPCHAREQ:
      if (!text_is_bytes) return nullptr;
      return std::make_shared<ByteRules>(VARHDRSZ, function == F_BPCHAREQ);
    default: return nullptr;
  }
}

}  // namespace

bool is_deterministic(Oid collation) {
  return OidIsValid(collation) &&
         pg::call([&] { return get_collation_isdeterministic(collation); });
}

bool equality_is_identity(Oid equality, Oid collation) {
  constexpr std::array kFunctions = {F_CHAREQ,     F_OIDEQ,       F_XIDEQ,    F_XID8EQ,
                                     F_CIDEQ,      F_TIDEQ,       F_ENUM_EQ,  F_UUID_EQ,
                                     F_BYTEAEQ,    F_BITEQ,       F_VARBITEQ, F_TIMETZ_EQ,
                                     F_MACADDR_EQ, F_MACADDR8_EQ, F_PG_LSN_EQ};
  const Oid function = function_of(equality);
  if (function == F_TEXTEQ || function == F_NAMEEQ) return is_deterministic(collation);
  return is_integer_equality(function) || std::ranges::count(kFunctions, function) > 0;
}

Oid canonical_form(Oid equality, Oid collation) {
  const Oid function = function_of(equality);
  if (function == F_BPCHAREQ && is_deterministic(collation)) return F_TEXT_BPCHAR;
  return function == F_NUMERIC_EQ ? F_TRIM_SCALE : InvalidOid;
}

engine::GroupColumn group_column(std::size_t column, Oid type, Oid equality, Oid collation) {
  if (equality_is_identity(equality, collation)) return {column};
  const Oid function = function_of(equality);
  if (auto rules = native_rules(function, is_deterministic(collation))) return {column, rules};
  RegProcedure left = InvalidOid;
  RegProcedure right = InvalidOid;
  const bool hashes = pg::call([&] {
    return op_hashjoinable(equality, type) && get_op_hash_functions(equality, &left, &right);
  });
  if (!hashes || left != right) {
    throw NotIncremental("grouping by a type that has no hash function");
  }
  return {column, std::make_shared<ServerEquivalence>(function, left, collation)};
}

engine::SortColumn sort_column(std::size_t column, Oid ordering, Oid collation, bool nulls_first) {
  bool descending = false;
  const Oid equality =
      pg::call([&] { return get_equality_op_for_ordering_op(ordering, &descending); });
  // Another operator class can order a type differently and yet use the same equality.
  const bool is_built_in = ordering < FirstGenbkiObjectId;
  if (is_built_in && OidIsValid(equality)) {
    const Oid function = function_of(equality);
    if (is_integer_equality(function)) return {column, nullptr, descending, nulls_first};
    if (auto rules = native_rules(function, sorts_as_bytes(collation))) {
      return {column, rules, descending, nulls_first};
    }
  }
  const auto rules = std::make_shared<ServerOrdering>(ordering, collation);
  return {column, rules, rules->is_descending(), nulls_first};
}

}  // namespace live_views::eval
