#include "plan/lower/stream.hpp"

#include "engine/shared_operators.hpp"
#include "engine/union.hpp"
#include "eval/not_incremental.hpp"
#include "eval/operators/map.hpp"

namespace live_views::plan {

std::size_t Layout::at(Column column) const {
  const auto found = positions.find(column);
  if (found == positions.end()) throw eval::NotIncremental("a column reference in this position");
  return found->second;
}

engine::Columns Layout::at(const Columns& columns) const {
  engine::Columns found;
  for (const Column column : columns) found.push_back(at(column));
  return found;
}

engine::Columns Layout::take(const Layout& source, const ColumnSet& wanted) {
  boost::container::flat_set<std::size_t> taken;
  for (const auto& [column, position] : source.positions) {
    if (wanted.contains(column)) taken.insert(position);
  }
  for (const auto& [column, position] : source.positions) {
    if (wanted.contains(column)) positions[column] = width + taken.index_of(taken.find(position));
  }
  width += taken.size();
  return {taken.begin(), taken.end()};
}

Node* Layout::to_registers(const void* expression) const {
  return pg::rewrite(expression, [&](Node* node) -> Node* {
    const auto* reference = NODE_AS(Var, node);
    if (reference == nullptr) return nullptr;
    auto* parameter = NEW_NODE(Param);
    parameter->paramkind = PARAM_EXEC;
    parameter->paramid = static_cast<int>(at(Column::of(reference)));
    parameter->paramtype = reference->vartype;
    parameter->paramtypmod = reference->vartypmod;
    parameter->paramcollid = reference->varcollid;
    return pg::as_node(parameter);
  });
}

std::size_t Stream::source_width() const {
  return layout.width - std::ranges::count(pending, false, &eval::Instruction::filters);
}

void Stream::add_filter(Node* condition, std::string note) {
  pending.push_back({layout.to_registers(condition), true});
  notes.push_back(std::move(note));
}

void Stream::add_column(Column column, Node* value) {
  if (const std::optional<Column> named = as_column(value)) {
    layout.positions.insert_or_assign(column, layout.at(*named));
    return;
  }
  Node* expression = layout.to_registers(value);
  std::size_t position = source_width();
  for (const eval::Instruction& earlier : pending) {
    if (earlier.filters) continue;
    if (pg::call([&] { return equal(earlier.expression, expression); })) break;
    ++position;
  }
  layout.positions.insert_or_assign(column, position);
  if (position < layout.width) return;
  pending.push_back({expression, false});
  ++layout.width;
}

engine::OperatorPtr Assembler::add(engine::OperatorPtr node, std::string signature,
                                   std::string detail, bool evaluates) {
  node->label() = {std::move(detail), std::move(signature), evaluates ? context_ : nullptr};
  if (node->label().signature.empty()) return node;
  return known_.try_emplace(engine::identity(*node), node).first->second;
}

engine::OperatorPtr Assembler::select(const Stream& stream, const engine::Columns& positions) {
  const std::size_t width = stream.source_width();
  if (stream.pending.empty()) {
    if (engine::keeps_all(positions, width)) return stream.source;
    return add(std::make_shared<engine::Union>(std::vector{stream.source},
                                               std::vector<engine::Columns>{positions}),
               sign(positions), "", false);
  }
  std::string signature = sign(positions);
  for (const auto& [expression, filters] : stream.pending) {
    signature += (filters ? '?' : '=') + serialize(expression);
  }
  return add(std::make_shared<eval::Map>(stream.source, width, stream.pending, positions),
             signature, join_text(stream.notes, " AND "), true);
}

engine::OperatorPtr Assembler::exact(const Stream& stream, const Columns& columns) {
  return select(stream, stream.layout.at(columns));
}

Stream Assembler::narrowed(const Stream& stream, const ColumnSet& wanted) {
  Layout layout;
  const engine::Columns positions = layout.take(stream.layout, wanted);
  return {select(stream, positions), layout};
}

Stream Assembler::ready(const Stream& stream, const ColumnSet& wanted) {
  return stream.pending.empty() ? stream : narrowed(stream, wanted);
}

std::string sign(const engine::Columns& columns) {
  std::string text;
  for (const std::size_t column : columns) text += std::to_string(column) + ',';
  return text + ';';
}

std::string join_text(const std::vector<std::string>& parts, const char* separator) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : separator) + part;
  return text;
}

}  // namespace live_views::plan
