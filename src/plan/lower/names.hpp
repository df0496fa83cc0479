#pragma once

#include <unordered_map>

#include "plan/relation/relation.hpp"

namespace live_views::plan {

/// Short descriptions of columns and expressions, for `explain`. They are for people, and not SQL.
class Names {
 public:
  /// Names the columns that a node produces. Its inputs have been through here already.
  void learn(const Relation& node);

  std::string of(Column column) const;
  std::string of(const Node* expression) const;
  /// For keys to group or sort by.
  std::string of_each(const auto& parts) const {
    std::string text;
    for (const auto& part : parts) text += (text.empty() ? "" : ", ") + of(part.column);
    return text;
  }

 private:
  std::string of_list(const List* expressions, const std::string& separator) const;
  void set(Column column, const std::string& name);

  std::unordered_map<int, std::string> names_;
};

}  // namespace live_views::plan
