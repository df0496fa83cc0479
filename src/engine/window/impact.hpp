#pragma once

#include "engine/window/partition.hpp"

namespace live_views::engine {

/// Works out which rows of a partition a set of changes can give new results, before it is applied.
/// Functions mark rows by their old positions. Marking too many costs time but is never wrong.
class Impact {
 public:
  struct Edit {
    SortedKey key;
    Weight weight;
    /// The positions that it removes, or the empty span where it inserts.
    Span old;
  };
  /// The same rows, but for the edits among them, before and after.
  struct Spans {
    std::vector<Span> before;
    std::vector<Span> after;
  };

  Impact(PartitionView& view, const SortedRows& changes);

  PartitionView& view() const { return *view_; }
  /// Changes to another frame of the same partition.
  void look_through(PartitionView& view) { view_ = &view; }
  /// In order.
  const std::vector<Edit>& edits() const { return edits_; }
  Weight growth() const { return growth_; }
  bool is_total() const { return is_total_; }

  void mark(Span span);
  void mark_all() { mark(view_->all()); }

  /// Marks each row that has an edit within or next to `reach(position)`, which includes the row
  /// itself. Neither of its ends may fall as the position rises.
  void mark_reaching(const std::function<Span(Weight)>& reach);

  /// Marks each row that has an edit between itself and a bounded end of its frame.
  void mark_near_frames();
  /// Marks each row that has an edit anywhere in its frame.
  void mark_whole_frames();

  /// Marks the rows before which the edits, seen in these columns only, do not cancel out.
  void mark_after_imbalance(const Columns& columns);
  /// The same for the edits after a row.
  void mark_before_imbalance(const Columns& columns);
  /// Whether all edits together cancel out in these columns.
  bool is_balanced(const Columns& columns) const;

  Spans spans();

 private:
  /// The rows between the edit before this index and the one at it.
  Span gap(std::size_t index) const;

  PartitionView* view_;
  std::vector<Edit> edits_;
  std::vector<Span> marked_;
  Weight growth_ = 0;
  bool is_total_ = false;
};

}  // namespace live_views::engine
