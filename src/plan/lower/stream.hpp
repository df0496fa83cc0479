#pragma once

#include <unordered_map>

#include "engine/operator.hpp"
#include "eval/program.hpp"
#include "plan/relation/expression.hpp"

namespace live_views::plan {

/// Where each column is in a row. Several may share a position.
struct Layout {  // NOLINT(bugprone-exception-escape): of a flat_map's move
  ColumnMap<std::size_t> positions = {};
  std::size_t width = 0;

  std::size_t at(Column column) const;
  engine::Columns at(const Columns& columns) const;
  void append(Column column) { positions.insert_or_assign(column, width++); }
  /// Appends those of `wanted` that `source` has, and returns their positions there.
  engine::Columns take(const Layout& source, const ColumnSet& wanted);
  /// The expression as a `Program` wants it.
  Node* to_registers(const void* expression) const;
};

/// An operator's output, and filters and computations that are yet to be made one operator.
struct Stream {  // NOLINT(bugprone-exception-escape): of a flat_map's move
  engine::OperatorPtr source;
  /// Includes the columns that `pending` computes.
  Layout layout;
  std::vector<eval::Instruction> pending = {};
  /// What the pending filters are, for people.
  std::vector<std::string> notes = {};

  std::size_t source_width() const;
  void add_filter(Node* condition, std::string note);
  void add_column(Column column, Node* value);
};

/// Makes operators, and no two that are the same.
class Assembler {
 public:
  explicit Assembler(std::shared_ptr<engine::Context> context) : context_(std::move(context)) {}

  /// Labels an operator, and returns it or its twin. `evaluates` is whether it may call the server.
  engine::OperatorPtr add(engine::OperatorPtr node, std::string signature, std::string detail,
                          bool evaluates);

  /// An operator whose rows are exactly these columns.
  engine::OperatorPtr exact(const Stream& stream, const Columns& columns);
  /// A stream with nothing pending that has only the wanted columns, for an operator to store.
  Stream narrowed(const Stream& stream, const ColumnSet& wanted);
  /// The same, but other columns may stay where dropping them would take an operator.
  Stream ready(const Stream& stream, const ColumnSet& wanted);

 private:
  engine::OperatorPtr select(const Stream& stream, const engine::Columns& positions);

  std::shared_ptr<engine::Context> context_;
  std::unordered_map<std::string, engine::OperatorPtr> known_;
};

/// Parts of a signature.
std::string sign(const engine::Columns& columns);
inline std::string sign(std::optional<std::int64_t> number) {
  return number ? std::to_string(*number) + ';' : ";";
}
template <class... Parts>
requires(sizeof...(Parts) > 1) std::string sign(const Parts&... parts) {
  return (sign(parts) + ...);
}

std::string join_text(const std::vector<std::string>& parts, const char* separator = ", ");

}  // namespace live_views::plan
