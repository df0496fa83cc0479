#include "plan/rewrite/join_methods.hpp"

#include "eval/type_rules.hpp"
#include "plan/relation/algebra.hpp"
#include "plan/rewrite/failures.hpp"
#include "plan/rewrite/ranges.hpp"

namespace live_views::plan {
namespace {

using engine::Comparator;

/// The operands of a comparison, by the side of the join that each reads.
struct Operands {
  Node* left;
  Node* right;
  bool swapped;
};

struct Inequality {
  Node* condition;
  Operands operands;
  /// From the left side to the right.
  eval::Comparison comparison;

  bool wants_left_above() const { return comparison.comparator > Comparator::equal; }
};

class JoinPlanner {
 public:
  explicit JoinPlanner(const Relation& node)
      : join_(*node.as<op::Join>()), left_(node.inputs[0]), right_(node.inputs[1]) {}

  RelationPtr plan() {
    for (Node* condition : std::exchange(join_.conditions, {})) classify(condition);
    if (join_.kind != JoinKind::inner && inequalities_.size() == 1 &&
        join_.conditions.size() == 1) {
      return compare_with_extreme(inequalities_.front());
    }
    choose_bounds();
    return make_relation(std::move(join_), {left_, right_});
  }

 private:
  static bool reads_only(const void* expression, const RelationPtr& side) {
    return difference(columns_in(expression), side->columns).empty();
  }

  std::optional<Operands> split(const OpExpr* test) const {
    if (test == nullptr || list_length(test->args) != 2) return std::nullopt;
    for (const int left : {0, 1}) {
      const Operands operands{operand(test, left), operand(test, 1 - left), left == 1};
      if (reads_only(operands.left, left_) && reads_only(operands.right, right_)) return operands;
    }
    return std::nullopt;
  }

  void add_key(Node* left, Node* right, bool matches_null = false) {
    const Column left_column = compute(left_, left);
    join_.keys.push_back({left_column, compute(right_, right), matches_null});
  }

  void classify(Node* condition) {
    const auto* test = NODE_AS(OpExpr, condition);
    const std::optional<Operands> operands = split(test);
    const bool is_one_sided = reads_only(condition, left_) || reads_only(condition, right_);
    if (operands && !is_one_sided && add_exact_key(test, *operands)) return;
    // Keys and bounds are computed for all rows, and a condition only for those whose keys match.
    if (!join_.keys.empty() && may_fail(condition)) return join_.conditions.push_back(condition);
    // An outer join cannot filter by a condition on one side, but can use its result as a key.
    if (reads_only(condition, left_)) return add_key(condition, boolean_constant(true));
    if (reads_only(condition, right_)) return add_key(boolean_constant(true), condition);
    if (add_not_distinct_key(condition)) return;
    join_.conditions.push_back(condition);
    if (operands && !add_hashed_key(test, *operands)) note_inequalities(test, *operands);
  }

  bool add_not_distinct_key(Node* condition) {
    const auto* negated = NODE_AS(BoolExpr, condition);
    if (negated == nullptr || negated->boolop != NOT_EXPR) return false;
    const auto* test = NODE_AS(DistinctExpr, linitial(negated->args));
    const std::optional<Operands> operands = split(test);
    if (!operands) return false;
    if (add_exact_key(test, *operands, true)) return true;
    add_hashed_key(test, *operands, true);
    return false;
  }

  /// Where the key says all that the condition does, if need be by a canonical form of its values.
  bool add_exact_key(const OpExpr* test, Operands operands, bool matches_null = false) {
    if (!eval::is_identity(test)) {
      const Oid canonical = eval::canonical_form(test->opno, test->inputcollid);
      if (!OidIsValid(canonical)) return false;
      operands.left = call_function(canonical, {operands.left});
      operands.right = call_function(canonical, {operands.right});
    }
    add_key(operands.left, operands.right, matches_null);
    return true;
  }

  /// Equal values that can differ in bytes still have the same hash.
  bool add_hashed_key(const OpExpr* test, Operands operands, bool matches_null = false) {
    RegProcedure left = InvalidOid;
    RegProcedure right = InvalidOid;
    const bool hashes = pg::call([&] {
      return op_strict(test->opno) && op_hashjoinable(test->opno, exprType(operand(test, 0))) &&
             get_op_hash_functions(test->opno, &left, &right);
    });
    if (!hashes) return false;
    if (operands.swapped) std::swap(left, right);
    Node* left_hash = call_function(left, {operands.left}, test->inputcollid);
    add_key(left_hash, call_function(right, {operands.right}, test->inputcollid), matches_null);
    return true;
  }

  void note_inequalities(const OpExpr* test, Operands operands) {
    if (const auto overlap = implied_overlap(test, operands.left, operands.right)) {
      const auto [left, right, at_most] = *overlap;
      inequalities_.push_back({nullptr, {left.low, right.high, false}, at_most});
      inequalities_.push_back({nullptr, {left.high, right.low, false}, at_most.commuted()});
      return;
    }
    std::optional<eval::Comparison> comparison = eval::Comparison::of(test);
    if (!comparison || comparison->comparator == Comparator::unequal) return;
    if (operands.swapped) comparison = comparison->commuted();
    if (comparison->comparator != Comparator::equal) {
      inequalities_.push_back({pg::as_node(test), operands, *comparison});
      return;
    }
    // The condition itself stays, since only one of these may be used.
    for (const Comparator half : {Comparator::at_least, Comparator::at_most}) {
      comparison->comparator = half;
      inequalities_.push_back({nullptr, operands, *comparison});
    }
  }

  /// Two bounds that face each other select a band, which is narrower than two that do not.
  void choose_bounds() {
    if (inequalities_.empty()) return;
    const bool above = inequalities_.front().wants_left_above();
    std::stable_partition(inequalities_.begin() + 1, inequalities_.end(),
                          [&](const Inequality& each) { return each.wants_left_above() != above; });
    inequalities_.resize(std::min<std::size_t>(inequalities_.size(), 2));
    for (const Inequality& each : inequalities_) {
      join_.bounds.push_back(bound_of(each));
      std::erase(join_.conditions, each.condition);
    }
  }

  JoinBound bound_of(const Inequality& inequality) {
    const Column left = compute(left_, inequality.operands.left);
    return {left, compute(right_, inequality.operands.right), inequality.comparison};
  }

  /// A row is above some partner exactly when it is above the least one, so no others are counted.
  RelationPtr compare_with_extreme(const Inequality& inequality) {
    const JoinBound test = bound_of(inequality);
    op::TopK extreme{{}, {}, integer_constant(1)};
    for (const JoinKey& key : join_.keys) {
      extreme.group.push_back({key.right});
      if (!key.matches_null) right_ = filter(right_, {negation(is_null(key.right.reference()))});
    }
    const Oid ordering =
        test.comparison.commuted().left_sort_operator(!inequality.wants_left_above());
    extreme.order.push_back({test.right, ordering, test.comparison.collation});
    right_ = make_relation(std::move(extreme), {right_});

    op::Threshold threshold{join_.keys, test, std::nullopt};
    if (join_.kind == JoinKind::semi) return make_relation(std::move(threshold), {left_, right_});
    threshold.mark = Column::fresh(BOOLOID);
    Node* matched = is_true(threshold.mark->reference());
    const RelationPtr marked = make_relation(std::move(threshold), {left_, right_});
    if (join_.kind == JoinKind::anti) return filter(marked, {negation(matched)});
    return make_relation(op::Extend{{{join_.mark, matched}}}, {marked});
  }

  op::Join join_;
  RelationPtr left_;
  RelationPtr right_;
  std::vector<Inequality> inequalities_;
};

}  // namespace

RelationPtr choose_join_methods(const RelationPtr& root) {
  return transform(root, [](const RelationPtr& node) {
    return node->as<op::Join>() == nullptr ? node : JoinPlanner(*node).plan();
  });
}

}  // namespace live_views::plan
