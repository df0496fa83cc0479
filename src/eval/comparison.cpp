#include "eval/comparison.hpp"

#include "eval/datum.hpp"
#include "eval/type_rules.hpp"
#include "pg/memory.hpp"

extern "C" {
#include "catalog/pg_amop.h"
#include "catalog/pg_opfamily.h"
#include "utils/catcache.h"
}

namespace live_views::eval {
namespace {

using engine::Comparator;

class CrossTypeOrdering final : public engine::Ordering {
 public:
  CrossTypeOrdering(Oid function, Oid collation) : collation_(collation) {
    pg::call([&] { fmgr_info_cxt(function, &function_, memory_.get()); });
  }

  int compare(engine::Value left, engine::Value right) const override {
    call_memory_.reset();
    const pg::MemoryScope scope(call_memory_);
    return pg::call([&] {
      return DatumGetInt32(
          FunctionCall2Coll(&function_, collation_, to_datum(left), to_datum(right)));
    });
  }

 private:
  pg::OwnedMemory memory_;
  pg::OwnedMemory call_memory_;
  mutable FmgrInfo function_{};
  Oid collation_;
};

/// Whether the family can order either type by itself and against the other. May raise.
bool is_complete(Oid family, Oid left, Oid right) {
  return OidIsValid(get_opfamily_member(family, left, left, BTLessStrategyNumber)) &&
         OidIsValid(get_opfamily_member(family, right, right, BTLessStrategyNumber)) &&
         OidIsValid(get_opfamily_proc(family, left, right, BTORDER_PROC)) &&
         OidIsValid(get_opfamily_proc(family, right, left, BTORDER_PROC));
}

/// May raise.
std::optional<Comparison> find_in_btree_family(Oid operator_id, Oid collation) {
  std::optional<Comparison> found;
  CatCList* members = SearchSysCacheList1(AMOPOPID, ObjectIdGetDatum(operator_id));
  for (int index = 0; !found && index < members->n_members; ++index) {
    const auto* member = reinterpret_cast<Form_pg_amop>(GETSTRUCT(&members->members[index]->tuple));
    if (member->amopmethod != BTREE_AM_OID ||
        !is_complete(member->amopfamily, member->amoplefttype, member->amoprighttype)) {
      continue;
    }
    // The comparators are declared in the order of btree's strategies.
    found = {static_cast<Comparator>(member->amopstrategy - BTLessStrategyNumber),
             member->amopfamily, member->amoplefttype, member->amoprighttype, collation};
  }
  ReleaseSysCacheList(members);
  return found;
}

}  // namespace

std::optional<Comparison> Comparison::of(const OpExpr* expression) {
  if (expression == nullptr || list_length(expression->args) != 2) return std::nullopt;
  return pg::call([&]() -> std::optional<Comparison> {
    if (!op_strict(expression->opno)) return std::nullopt;
    if (auto found = find_in_btree_family(expression->opno, expression->inputcollid)) return found;
    auto negated = find_in_btree_family(get_negator(expression->opno), expression->inputcollid);
    if (!negated || negated->comparator != Comparator::equal) return std::nullopt;
    negated->comparator = Comparator::unequal;
    return negated;
  });
}

Comparison Comparison::commuted() const {
  Comparison result{comparator, family, right_type, left_type, collation};
  if (comparator != Comparator::unequal) {
    result.comparator = static_cast<Comparator>(static_cast<int>(Comparator::greater) -
                                                static_cast<int>(comparator));
  }
  return result;
}

Oid Comparison::left_sort_operator(bool descending) const {
  const int16 strategy = descending ? BTGreaterStrategyNumber : BTLessStrategyNumber;
  return pg::call([&] { return get_opfamily_member(family, left_type, left_type, strategy); });
}

std::shared_ptr<const engine::Ordering> Comparison::left_order() const {
  return sort_column(0, left_sort_operator(), collation, false).ordering;
}

std::shared_ptr<const engine::Ordering> Comparison::cross_order() const {
  if (left_type == right_type || family == INTEGER_BTREE_FAM_OID) return left_order();
  const Oid function =
      pg::call([&] { return get_opfamily_proc(family, left_type, right_type, BTORDER_PROC); });
  return std::make_shared<CrossTypeOrdering>(function, collation);
}

std::string Comparison::signature() const {
  std::string text = std::to_string(static_cast<int>(comparator));
  for (const Oid part : {family, left_type, right_type, collation}) {
    text += '/' + std::to_string(part);
  }
  return text;
}

bool is_identity(const OpExpr* expression) {
  const std::optional<Comparison> comparison = Comparison::of(expression);
  if (!comparison || comparison->comparator != Comparator::equal) return false;
  // Integers of every width are sign-extended to a word.
  if (comparison->family == INTEGER_BTREE_FAM_OID) return true;
  return comparison->left_type == comparison->right_type &&
         equality_is_identity(expression->opno, expression->inputcollid);
}

}  // namespace live_views::eval
