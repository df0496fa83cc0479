#pragma once

// Drives an operator with random changes, for comparison with a naive model of it.

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <optional>
#include <random>

#include "engine/keys.hpp"
#include "engine/operator.hpp"
#include "engine/scheduler.hpp"

namespace live_views::engine::testing {

using Cell = std::optional<std::int64_t>;
using Tuple = std::vector<Cell>;
using Bag = std::map<Tuple, Weight>;

inline Row pack(RowBuilder& builder, const Tuple& tuple) {
  builder.start(tuple.size());
  for (const Cell cell : tuple) builder.add(cell ? Value::of_integer(*cell) : Value::null());
  return builder.finish();
}

inline Tuple unpack(Row row) {
  Tuple tuple;
  for (std::size_t column = 0; column < row.columns(); ++column) {
    tuple.push_back(row[column].is_null() ? Cell() : row[column].integer());
  }
  return tuple;
}

inline void add(Bag& bag, const Tuple& tuple, Weight weight) {
  if ((bag[tuple] += weight) == 0) bag.erase(tuple);
}

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  std::int64_t below(std::size_t limit) { return static_cast<std::int64_t>(random_() % limit); }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  Cell nullable_below(std::size_t limit) { return one_in(12) ? Cell() : below(limit); }
  std::mt19937_64& generator() { return random_; }

 private:
  std::mt19937_64 random_;
};

/// A source, with the multiset that it has produced.
class ChangingInput {
 public:
  ChangingInput(Dice& dice, std::function<Tuple()> make_row)
      : dice_(dice), make_row_(std::move(make_row)) {}

  const std::shared_ptr<Source>& source() const { return source_; }
  const std::vector<Tuple>& rows() const { return rows_; }

  /// Sends the changes shuffled over several rounds, so that weights are negative in between.
  void change(Scheduler& scheduler, std::size_t insertions, std::size_t deletions) {
    std::vector<std::pair<Tuple, Weight>> changes;
    for (std::size_t count = 0; count < insertions; ++count) {
      const Weight copies = dice_.one_in(10) ? 2 : 1;
      changes.emplace_back(make_row_(), copies);
      rows_.insert(rows_.end(), copies, changes.back().first);
    }
    for (std::size_t count = 0; count < deletions && !rows_.empty(); ++count) {
      std::swap(rows_[dice_.below(rows_.size())], rows_.back());
      changes.emplace_back(rows_.back(), -1);
      rows_.pop_back();
    }
    std::ranges::shuffle(changes, dice_.generator());
    for (const auto& [tuple, weight] : changes) send(scheduler, tuple, weight);
  }

  /// Replaces one column of some row.
  void update(Scheduler& scheduler, std::size_t column) {
    if (rows_.empty()) return;
    Tuple& row = rows_[dice_.below(rows_.size())];
    send(scheduler, row, -1);
    row[column] = make_row_()[column];
    send(scheduler, row, 1);
  }

 private:
  void send(Scheduler& scheduler, const Tuple& tuple, Weight weight) {
    source_->pending().append(pack(builder_, tuple), weight);
    scheduler.notify(*source_);
    if (dice_.one_in(4)) scheduler.advance();
  }

  Dice& dice_;
  std::function<Tuple()> make_row_;
  std::shared_ptr<Source> source_ = std::make_shared<Source>();
  std::vector<Tuple> rows_;
  RowBuilder builder_;
};

/// All that an operator has produced.
class Result final : public Operator {
 public:
  explicit Result(OperatorPtr input) : Operator({std::move(input)}) {}
  std::string name() const override { return "Result"; }
  std::string cost() const override { return {}; }

  const Bag& rows() const {
    if (input(0).failure()) std::rethrow_exception(input(0).failure());
    return rows_;
  }
  const Operator& producer() const { return input(0); }

 private:
  void step(Delta& /*output*/) override {
    for (const auto [row, weight] : input(0).output()) add(rows_, unpack(row), weight);
  }

  Bag rows_;
};

/// The rows that share each value of the first column, sorted by `key` and then as rows.
inline std::map<Cell, std::vector<Tuple>> sorted_groups(const std::vector<Tuple>& rows,
                                                        const SortKey& key) {
  std::map<Cell, std::vector<Tuple>> groups;
  for (const Tuple& row : rows) groups[row[0]].push_back(row);
  RowBuilder first;
  RowBuilder second;
  for (auto& [value, group] : groups) {
    std::ranges::sort(group, [&](const Tuple& left_tuple, const Tuple& right_tuple) {
      const Row left = pack(first, left_tuple);
      const Row right = pack(second, right_tuple);
      const int order = compare_rows(key, left, right);
      return order != 0 ? order < 0 : left < right;
    });
  }
  return groups;
}

}  // namespace live_views::engine::testing
