#include "engine/groups/accumulators.hpp"

#include <optional>

namespace live_views::engine {
namespace {

Row single(RowBuilder& builder, Value value) {
  builder.start(1);
  builder.add(value);
  return builder.finish();
}

class Filtered final : public Accumulator {
 public:
  Filtered(AccumulatorPtr inner, std::size_t column) : inner_(std::move(inner)), column_(column) {}

  std::size_t state_bytes() const override { return inner_->state_bytes(); }
  void construct(void* state) const noexcept override { inner_->construct(state); }
  void destroy(void* state) const noexcept override { inner_->destroy(state); }
  void add(void* state, Row row, Weight weight) override {
    if (row[column_].word() != 0) inner_->add(state, row, weight);
  }

 private:
  AccumulatorPtr inner_;
  std::size_t column_;
};

/// Values are sorted by hash, which puts equal ones side by side without a costly comparison.
/// A value of negative weight stands in like any other: none is left by the time of a result.
class Distinct final : public Accumulator {
 public:
  Distinct(AccumulatorPtr inner, GroupColumn column)
      : inner_(std::move(inner)), column_(std::move(column)), offset_(inner_->state_bytes()) {}

  std::size_t state_bytes() const override { return offset_ + sizeof(SortedRows); }
  void construct(void* state) const noexcept override {
    inner_->construct(state);
    new (&values(state)) SortedRows();
  }
  void destroy(void* state) const noexcept override {
    inner_->destroy(state);
    values(state).~SortedRows();
  }

  void add(void* state, Row row, Weight weight) override {
    const Value value = row[column_.column];
    if (value.is_null()) return;
    const Row alone = single(builder_, value);
    const SortedKey key = key_of(alone);
    const Weight total = values(state).add(by_hash_, key, weight);
    if (total != 0 && total != weight) return;
    const Weight sign = total == 0 ? -1 : 1;
    const std::optional<Row> rival = least_other_equal(values(state), key);
    if (rival && *rival < alone) return;
    inner_->add(state, alone, sign);
    if (rival) inner_->add(state, *rival, -sign);
  }

 private:
  SortedRows& values(void* state) const {
    return *reinterpret_cast<SortedRows*>(static_cast<char*>(state) + offset_);
  }

  SortedKey key_of(Row alone) const {
    const Value value = alone[0];
    if (!column_.equivalence && value.kind() == Value::Kind::word) return {value.integer(), Row()};
    const Word hash = column_.equivalence ? column_.equivalence->hash(value) : value.hash();
    return {static_cast<std::int64_t>(hash), alone};
  }

  std::optional<Row> least_other_equal(const SortedRows& all, SortedKey key) const {
    if (!column_.equivalence) return std::nullopt;
    const std::int64_t end = all.end().index;
    const auto before = [&](SortedKey other) { return other.prefix < key.prefix; };
    for (std::int64_t index = all.partition_point(before).index; index < end; ++index) {
      const SortedKey other = all.at_index(index).entry.key;
      if (other.prefix != key.prefix) break;
      if (other.row != key.row && column_.equal(other.row[0], key.row[0])) return other.row;
    }
    return std::nullopt;
  }

  AccumulatorPtr inner_;
  GroupColumn column_;
  std::size_t offset_;
  RowOrder by_hash_;
  RowBuilder builder_;
};

}  // namespace

void SortedValues::add(void* state, Row row, Weight weight) {
  const Value value = row[column_];
  if (value.is_null()) return;
  if (order_.key().front().ordering) {
    of(state).add(order_, order_.key_of(single(builder_, value)), weight);
  } else {
    of(state).add(value.integer(), weight);
  }
}

Weight Tally::count(std::int64_t kind) const {
  if (kind == common_) return total_ - others_.size();
  if (others_.empty()) return 0;
  return others_.find(RowOrder(), {kind, Row()}).size();
}

std::int64_t Tally::greatest() const {
  if (others_.empty()) return common_;
  const std::int64_t other = others_.back().key.prefix;
  return count(common_) > 0 ? std::max(common_, other) : other;
}

AccumulatorPtr filtered(AccumulatorPtr inner, std::size_t column) {
  return std::make_shared<Filtered>(std::move(inner), column);
}

AccumulatorPtr distinct(AccumulatorPtr inner, GroupColumn column) {
  return std::make_shared<Distinct>(std::move(inner), std::move(column));
}

}  // namespace live_views::engine
