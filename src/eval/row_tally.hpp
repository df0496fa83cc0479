#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "engine/delta.hpp"

namespace live_views::eval {

/// Sums the weights of identical rows, within work_mem and then in a temporary file. Adding one
/// multiset with positive weights and another with negative ones gives their difference.
///
/// Lives within one transaction. Its methods throw, and never raise.
class RowTally {
 public:
  using Visit = std::function<void(const engine::Delta&)>;

  /// Rows that agree in the columns of `key` will be in one batch.
  explicit RowTally(std::optional<engine::Columns> key = std::nullopt);
  ~RowTally();

  void add(engine::Row row, engine::Weight weight);
  bool is_unused() const { return rows_.empty() && sort_ == nullptr; }

  /// Visits each row whose weights do not cancel, once and with their sum. `visit` may raise. This
  /// may be called again, but nothing more may be added until `clear`.
  void for_each_batch(const Visit& visit);

  /// Without this, as after an error, only the end of the (sub)transaction removes the file.
  void clear();

 private:
  class Sort;

  void add_to_sort(engine::Row row, engine::Weight weight);
  void visit_sorted(const Visit& visit);

  std::optional<engine::Columns> key_;
  engine::RowBuilder key_builder_;
  /// All the rows while they are few. After that the sort has them.
  engine::Delta rows_;
  std::unique_ptr<Sort> sort_;
  bool is_summed_ = false;
};

}  // namespace live_views::eval
