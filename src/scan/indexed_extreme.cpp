#include "scan/indexed_extreme.hpp"

namespace live_views::scan {
namespace {

struct ExtremeState {
  engine::Weight values = 0;
  /// A row of one value, before which the group has none. Searches start here, so they pass over no
  /// row twice that is dead or filtered out.
  engine::OwnedRow first;
  /// The group has at least so many.
  engine::Weight copies = 0;
};

class IndexedExtreme final : public engine::AccumulatorOf<ExtremeState> {
 public:
  IndexedExtreme(GroupProbe probe, bool ties_differ)
      : probe_(std::move(probe)), column_{probe_.order().column}, ties_differ_(ties_differ) {}

  void add(void* state, engine::Row row, engine::Weight weight) override {
    if (row[column_.front()].is_null()) return;
    of(state).values += weight;
    compete(of(state), row, weight);
  }

  engine::Value result(void* state, engine::Row label) {
    ExtremeState& extreme = of(state);
    if (extreme.values == 0) {
      extreme.first = {};
      return engine::Value::null();
    }
    if (extreme.copies <= 0) search(extreme, label);
    return extreme.first.row()[0];
  }

 private:
  /// Returns false if the row's value comes after the first and its ties. Ties, such as 1.0 and
  /// 1.00, are settled as they are among values in memory.
  bool compete(ExtremeState& extreme, engine::Row row, engine::Weight weight) {
    const engine::Row first = extreme.first;
    const int order =
        first.columns() == 0 ? -1 : probe_.order().compare(row[column_.front()], first[0]);
    if (order > 0) return false;
    const engine::Row own = builder_.project(row, column_);
    if (own == first) {
      extreme.copies += weight;
    } else if (order < 0 || (own < first) != probe_.order().descending) {
      extreme.first = engine::OwnedRow(own);
      extreme.copies = weight;
    }
    return true;
  }

  void search(ExtremeState& extreme, engine::Row label) {
    const engine::OwnedRow start = std::exchange(extreme.first, {});
    probe_.seek(label, {IndexProbe::Range::Kind::from, start.row()[0]});
    std::optional<engine::Row> row = probe_.next();
    if (!row) throw std::logic_error("an index lacks rows of its table");
    while (row && compete(extreme, *row, 1) && ties_differ_) row = probe_.next();
  }

  GroupProbe probe_;
  engine::Columns column_;
  bool ties_differ_;
  engine::RowBuilder builder_;
};

}  // namespace

engine::AggregateFunction indexed_extreme(GroupProbe probe, bool ties_differ) {
  const auto extreme = std::make_shared<IndexedExtreme>(std::move(probe), ties_differ);
  return {extreme, [extreme](void* state, engine::Row label, engine::RowBuilder& out) {
            out.add(extreme->result(state, label));
            return true;
          }};
}

}  // namespace live_views::scan
