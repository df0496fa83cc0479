#include "engine/union.hpp"

namespace live_views::engine {

bool keeps_all(const Columns& columns, std::size_t width) {
  for (std::size_t index = 0; index < columns.size(); ++index) {
    if (columns[index] != index) return false;
  }
  return columns.size() == width;
}

void Union::step(Delta& output) {
  for (std::size_t index = 0; index < columns_.size(); ++index) {
    const Delta& changes = input(index).output();
    const Columns& columns = columns_[index];
    if (changes.empty()) continue;
    if (keeps_all(columns, (*changes.begin()).row.columns())) {
      output.append(changes);
      continue;
    }
    for (const Change change : changes) {
      output.build(columns.size(), change.weight, [&](auto& writer) {
        for (const std::size_t column : columns) {
          writer.add(column == kNull ? Value::null() : change.row[column]);
        }
      });
    }
  }
}

}  // namespace live_views::engine
