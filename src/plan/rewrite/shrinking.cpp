#include "plan/rewrite/shrinking.hpp"

#include <array>
#include <unordered_map>
#include <unordered_set>

namespace live_views::plan {
namespace {

/// A call of a function or an operator.
struct Application {
  Oid function = InvalidOid;
  Expressions arguments = {};

  static Application of(const Node* node) {
    if (const auto* call = NODE_AS(FuncExpr, node)) return {call->funcid, elements(call->args)};
    const auto* call = NODE_AS(OpExpr, node);
    if (call == nullptr) return {};
    return {pg::call([&] { return get_opcode(call->opno); }), elements(call->args)};
  }

  bool is_one_of(const auto& functions) const {
    return std::ranges::count(functions, function) > 0;
  }

  /// How many leading characters of the first argument decide the result, if that is known.
  std::optional<int32> prefix() const {
    const auto argument = [&](std::size_t index) {
      return as_integer(arguments[index]).value_or(-1);
    };
    std::int64_t length = -1;
    if (function == F_LEFT) length = argument(1);
    if (is_one_of(std::array{F_SUBSTRING_TEXT_INT4_INT4, F_SUBSTR_TEXT_INT4_INT4}) &&
        std::min(argument(1), argument(2)) >= 0) {
      length = argument(1) + argument(2);
    }
    constexpr std::int64_t kLongest = 1 << 20;
    return length >= 0 && length <= kLongest ? std::optional(static_cast<int32>(length))
                                             : std::nullopt;
  }

  /// Each of these gives NULL for NULL, and raises no error whatever its first argument is. That
  /// matters because it will also see rows that the query never gets to.
  bool shrinks() const {
    constexpr std::array kFunctions = {F_LENGTH_TEXT,
                                       F_LENGTH_BYTEA,
                                       F_CHAR_LENGTH_TEXT,
                                       F_CHARACTER_LENGTH_TEXT,
                                       F_OCTET_LENGTH_TEXT,
                                       F_OCTET_LENGTH_BYTEA,
                                       F_MD5_TEXT,
                                       F_MD5_BYTEA,
                                       F_SHA256,
                                       F_TEXTEQ,
                                       F_TEXTNE,
                                       F_CARDINALITY,
                                       F_ARRAY_LENGTH,
                                       F_JSONB_OBJECT_FIELD,
                                       F_JSONB_OBJECT_FIELD_TEXT,
                                       F_JSONB_ARRAY_ELEMENT,
                                       F_JSONB_ARRAY_ELEMENT_TEXT,
                                       F_JSONB_EXTRACT_PATH,
                                       F_JSONB_EXTRACT_PATH_TEXT,
                                       F_JSONB_EXISTS,
                                       F_JSONB_CONTAINS,
                                       F_JSONB_TYPEOF};
    return is_one_of(kFunctions) || prefix() ||
           (function == F_RIGHT && as_integer(arguments[1]) >= 0);
  }
};

/// The column, if the expression is a chain of shrinking calls on one, with constants otherwise.
std::optional<Column> summarized_column(const Node* node) {
  const Application call = Application::of(node);
  if (!call.shrinks()) return std::nullopt;
  const auto is_constant = [](const Node* argument) { return IsA(argument, Const); };
  if (!std::all_of(call.arguments.begin() + 1, call.arguments.end(), is_constant))
    return std::nullopt;
  const std::optional<Column> column = as_column(call.arguments.front());
  return column ? column : summarized_column(call.arguments.front());
}

/// The operation with `replace` applied to its expressions, as by `pg::rewrite`.
template <class Replace>
Operation with_expressions(Operation operation, Replace replace) {
  const auto rewrite = [&](Node*& expression) { expression = pg::rewrite(expression, replace); };
  if (auto* filter = std::get_if<op::Filter>(&operation)) {
    std::ranges::for_each(filter->conditions, rewrite);
  } else if (auto* join = std::get_if<op::Join>(&operation)) {
    std::ranges::for_each(join->conditions, rewrite);
  } else if (auto* extend = std::get_if<op::Extend>(&operation)) {
    std::ranges::for_each(extend->assignments, rewrite, &Assignment::value);
  }
  return operation;
}

/// Whether the union gives this output from the column of the same name, or else NULL.
bool passes_by_name(const op::Union& all, std::size_t index) {
  return std::ranges::all_of(all.branches, [&](const auto& branch) {
    return !branch[index] || *branch[index] == all.outputs[index];
  });
}

/// Adds the columns that `operation`, in place of the node's own, does more with than pass on.
void add_used(ColumnSet& used, const Relation& node, const Operation& operation) {
  ColumnSet wanted = node.columns;
  if (const auto* all = node.as<op::Union>()) {
    for (std::size_t index = 0; index < all->outputs.size(); ++index) {
      if (passes_by_name(*all, index)) wanted.erase(all->outputs[index]);
    }
    add_all(used, wanted);
  } else if (const auto* extend = node.as<op::Extend>()) {
    wanted.clear();
    for (const Assignment& assignment : extend->assignments) wanted.insert(assignment.column);
  } else if (node.as<op::Aggregate>() == nullptr) {
    for (const RelationPtr& input : node.inputs) wanted = difference(wanted, input->columns);
  }
  add_all(used, columns_read(operation, wanted));
}

class Summarizer {
 public:
  Summarizer(const RelationPtr& root, const Columns& columns) : root_(root) {
    add_all(used_whole_, columns);
    transform(root, [&](const RelationPtr& node) {
      examine(*node);
      return node;
    });
    std::erase_if(summaries_, [&](const Summary& summary) {
      return !entering_.contains(summary.whole) || used_whole_.contains(summary.whole);
    });
  }

  RelationPtr run() {
    if (summaries_.empty()) return root_;
    const RelationPtr result = rebuild(root_);
    // A summary is free if it has not got as far as its column does.
    return result->free == root_->free ? result : root_;
  }

 private:
  struct Summary {
    Column whole;
    Assignment assignment;
  };

  bool is_late(const Relation& node) const { return late_.contains(&node); }

  const Summary* find(const Node* expression) const {
    const auto found = std::ranges::find_if(summaries_, [&](const Summary& summary) {
      return pg::call([&] { return equal(summary.assignment.value, expression); });
    });
    return found == summaries_.end() ? nullptr : &*found;
  }

  void examine(const Relation& node) {
    const bool keeps_rows = node.as<op::Join>() != nullptr || node.as<op::Threshold>() != nullptr ||
                            node.as<op::TopK>() != nullptr || node.as<op::Window>() != nullptr;
    const auto is_late_input = [&](const RelationPtr& input) { return is_late(*input); };
    if (!keeps_rows && std::ranges::none_of(node.inputs, is_late_input)) return;
    late_.insert(&node);
    for (const RelationPtr& input : node.inputs) {
      if (!is_late(*input)) add_all(entering_, input->columns);
    }
    if (const auto* extend = node.as<op::Extend>()) {
      for (const Assignment& assignment : extend->assignments)
        used_whole_.insert(assignment.column);
    }
    add_used(used_whole_, node, with_expressions(node.operation, [&](Node* expression) -> Node* {
               const std::optional<Column> whole = summarized_column(expression);
               if (!whole) return nullptr;
               if (find(expression) == nullptr) {
                 summaries_.push_back({*whole, {Column::fresh_for(expression), expression}});
               }
               return null_like(expression);
             }));
  }

  /// An early node gains the summaries of its columns. A late one uses them, and passes them on.
  RelationPtr rebuild(const RelationPtr& node) {
    if (const auto found = rebuilt_.find(node.get()); found != rebuilt_.end()) return found->second;
    pg::call([] { check_stack_depth(); });
    if (!is_late(*node)) return rebuilt_[node.get()] = with_summaries(node);
    std::vector<RelationPtr> inputs;
    for (const RelationPtr& input : node->inputs) inputs.push_back(rebuild(input));
    Operation operation = with_expressions(node->operation, [&](Node* expression) {
      const Summary* summary = summarized_column(expression) ? find(expression) : nullptr;
      return summary == nullptr ? nullptr : summary->assignment.column.reference();
    });
    if (auto* all = std::get_if<op::Union>(&operation)) pass_summaries(*all);
    return rebuilt_[node.get()] = make_relation(std::move(operation), std::move(inputs));
  }

  RelationPtr with_summaries(const RelationPtr& node) const {
    op::Extend extend;
    for (const Summary& summary : summaries_) {
      if (node->columns.contains(summary.whole)) extend.assignments.push_back(summary.assignment);
    }
    return extend.assignments.empty() ? node : make_relation(std::move(extend), {node});
  }

  void pass_summaries(op::Union& all) const {
    for (const auto& [whole, assignment] : summaries_) {
      const std::size_t index = std::ranges::find(all.outputs, whole) - all.outputs.begin();
      if (index == all.outputs.size()) continue;
      all.outputs.push_back(assignment.column);
      for (auto& branch : all.branches) {
        branch.push_back(branch[index] ? std::optional(assignment.column) : std::nullopt);
      }
    }
  }

  RelationPtr root_;
  /// The nodes that keep their input's rows, and all that come after one. The others are early.
  std::unordered_set<const Relation*> late_;
  /// The columns that early nodes give to late ones, and those that late ones need as they are.
  ColumnSet entering_;
  ColumnSet used_whole_;
  std::vector<Summary> summaries_;
  std::unordered_map<const Relation*, RelationPtr> rebuilt_;
};

RelationPtr note_prefixes(const RelationPtr& root, const Columns& columns) {
  ColumnMap<int32> prefixes;
  ColumnSet used_whole(columns.begin(), columns.end());
  const auto note = [&](Node* expression) -> Node* {
    const Application call = Application::of(expression);
    const std::optional<int32> length = call.prefix();
    const std::optional<Column> column = length ? as_column(call.arguments.front()) : std::nullopt;
    if (!length || !column) return nullptr;
    prefixes[*column] = std::max(prefixes[*column], *length);
    return null_like(expression);
  };
  transform(root, [&](const RelationPtr& node) {
    add_used(used_whole, *node, with_expressions(node->operation, note));
    return node;
  });
  for (const Column column : used_whole) prefixes.erase(column);
  if (prefixes.empty()) return root;
  return transform(root, [&](const RelationPtr& node) {
    if (node->as<op::Table>() == nullptr) return node;
    op::Table table = *node->as<op::Table>();
    table.prefixes = prefixes;
    return make_relation(std::move(table));
  });
}

}  // namespace

bool is_shrinking_call(const Node* node) { return Application::of(node).shrinks(); }

RelationPtr shrink_kept_values(const RelationPtr& root, const Columns& columns) {
  return note_prefixes(Summarizer(root, columns).run(), columns);
}

}  // namespace live_views::plan
