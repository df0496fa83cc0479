// Functions that return a column of another row.

#include "engine/window/function.hpp"

namespace live_views::engine {
namespace {

class Navigation : public WindowFunction {
 public:
  explicit Navigation(std::size_t column) : column_(column) {}

  void start_pass(PartitionView& view) final { reader_.emplace(view.rows()); }

 protected:
  Value value_at(Weight position) { return reader_->at(position).key.row[column_]; }

 private:
  std::size_t column_;
  std::optional<SortedRows::Reader> reader_;
};

class Neighbour final : public Navigation {
 public:
  Neighbour(std::size_t column, int direction, CountArgument distance,
            std::optional<std::size_t> default_column)
      : Navigation(column), direction_(direction), distance_(distance), default_(default_column) {}

  void mark(Impact& impact) override {
    if (!distance_.constant) return impact.mark_all();
    const Weight shift = direction_ * *distance_.constant;
    impact.mark_reaching([shift](Weight position) {
      return Span{position + std::min<Weight>(shift, 0), position + 1 + std::max<Weight>(shift, 0)};
    });
  }

  void add_result(PartitionView& view, Weight position, RowBuilder& out) override {
    const Row row = view.row(position);
    const std::optional<std::int64_t> distance = distance_.at(row);
    if (!distance) return out.add(Value::null());
    const Weight target = position + direction_ * *distance;
    if (target >= 0 && target < view.size()) return out.add(value_at(target));
    out.add(default_ ? row[*default_] : Value::null());
  }

 private:
  int direction_;
  CountArgument distance_;
  std::optional<std::size_t> default_;
};

class NthValue final : public Navigation {
 public:
  NthValue(std::size_t column, CountArgument number) : Navigation(column), number_(number) {}

  /// Only the first rows of a frame matter, and whether it ends before them.
  void mark(Impact& impact) override {
    PartitionView& view = impact.view();
    if (!number_.constant || view.frame().exclusion != Frame::Exclusion::nothing) {
      return impact.mark_whole_frames();
    }
    const Weight number = *number_.constant;
    if (view.frame().start.is_bounded()) {
      impact.mark_reaching([&](Weight position) {
        const Weight start = view.bounds(position).begin;
        return Span{position, position + 1}.stretched_to(start).stretched_to(start + number);
      });
    } else if (impact.edits().front().old.begin < number) {
      return impact.mark_all();
    }
    impact.mark_near_frames();
  }

  void add_result(PartitionView& view, Weight position, RowBuilder& out) override {
    const FramePieces pieces = view.pieces(position);
    const std::optional<std::int64_t> number = number_.at(view.row(position));
    if (!number) return out.add(Value::null());
    if (*number <= 0) throw WindowError();
    Weight skipped = *number - 1;
    for (const Span piece : pieces) {
      if (skipped < piece.size()) return out.add(value_at(piece.begin + skipped));
      skipped -= piece.size();
    }
    out.add(Value::null());
  }

 private:
  CountArgument number_;
};

class LastValue final : public Navigation {
 public:
  using Navigation::Navigation;

  void mark(Impact& impact) override {
    PartitionView& view = impact.view();
    if (view.frame().exclusion != Frame::Exclusion::nothing) return impact.mark_whole_frames();
    if (view.frame().end.is_bounded()) {
      impact.mark_reaching([&](Weight position) {
        return Span{position, position + 1}.stretched_to(view.bounds(position).end - 1);
      });
    } else if (impact.edits().back().old.end == view.size()) {
      return impact.mark_all();
    }
    impact.mark_near_frames();
  }

  void add_result(PartitionView& view, Weight position, RowBuilder& out) override {
    std::optional<Weight> last;
    for (const Span piece : view.pieces(position)) {
      if (!piece.empty()) last = piece.end - 1;
    }
    out.add(last ? value_at(*last) : Value::null());
  }
};

}  // namespace

WindowFunctionPtr neighbour(std::size_t column, int direction, CountArgument distance,
                            std::optional<std::size_t> default_column) {
  return std::make_unique<Neighbour>(column, direction, distance, default_column);
}

WindowFunctionPtr nth_value(std::size_t column, CountArgument number) {
  return std::make_unique<NthValue>(column, number);
}

WindowFunctionPtr last_value(std::size_t column) { return std::make_unique<LastValue>(column); }

}  // namespace live_views::engine
