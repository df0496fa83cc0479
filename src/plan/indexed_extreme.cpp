#include "plan/indexed_extreme.hpp"

namespace live_views::plan {
namespace {

struct ExtremeState {
  engine::Weight values = 0;
  /// No value of the group comes before it. Searches start here, so they pass over no row twice
  /// that is dead or filtered out.
  OwnedValue first;
  bool is_present = false;
};

class IndexedExtreme final : public engine::AccumulatorOf<ExtremeState> {
 public:
  explicit IndexedExtreme(GroupProbe probe) : probe_(std::move(probe)) {}

  void add(void* state, engine::Row row, engine::Weight weight) override {
    const engine::Value value = row[probe_.order().column];
    if (value.is_null()) return;
    ExtremeState& extreme = of(state);
    extreme.values += weight;
    const int order =
        extreme.first.is_set() ? probe_.order().compare(value, extreme.first.get()) : -1;
    if (order < 0) extreme.first.set(value, builder_);
    if (order < 0 || (order == 0 && weight < 0)) extreme.is_present = weight > 0;
  }

  engine::Value result(void* state, engine::Row label) {
    ExtremeState& extreme = of(state);
    if (extreme.values == 0) {
      extreme.first.reset();
      return engine::Value::null();
    }
    if (!extreme.is_present) {
      probe_.seek(label, {IndexProbe::Range::Kind::from, extreme.first.get()});
      const std::optional<engine::Row> row = probe_.next();
      if (!row) throw std::logic_error("an index lacks rows of its table");
      extreme.first.set((*row)[probe_.order().column], builder_);
      extreme.is_present = true;
    }
    return extreme.first.get();
  }

 private:
  GroupProbe probe_;
  engine::RowBuilder builder_;
};

}  // namespace

engine::AggregateFunction indexed_extreme(GroupProbe probe) {
  const auto extreme = std::make_shared<IndexedExtreme>(std::move(probe));
  return {extreme, [extreme](void* state, engine::Row label, engine::RowBuilder& out) {
            out.add(extreme->result(state, label));
            return true;
          }};
}

}  // namespace live_views::plan
