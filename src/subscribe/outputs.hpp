#pragma once

// The three forms in which `subscribe` returns changes. Their methods may raise, and may throw.

#include <optional>

#include "engine/row_map.hpp"
#include "eval/row_tally.hpp"
#include "pg/memory.hpp"
#include "subscribe/json_rows.hpp"
#include "subscribe/key_columns.hpp"

namespace live_views::subscribe {

class Output {
 public:
  explicit Output(ReturnSetInfo& result) : result_(result) {}
  virtual ~Output() = default;

  /// Called once, before any step, with the view locked.
  virtual void open(Relation view) = 0;
  void begin_step(const char* cursor);
  /// Within a step, retractions come first.
  void add(engine::Row row, engine::Weight weight);
  virtual void end_step() {}
  /// The row that only carries a cursor.
  virtual void add_nothing();
  /// Discards all rows, after an error that a value may have caused. From then on, such values are
  /// spelled in another way.
  virtual void start_over();

  int64 rows() const { return rows_; }

 protected:
  virtual void put_change(engine::Row row, engine::Weight weight) = 0;
  /// Returns a row with these columns after the cursor.
  void put(std::initializer_list<NullableDatum> columns);

  template <class Body>
  void in_row_memory(Body body) {
    const MemoryContext caller = MemoryContextSwitchTo(row_memory_.get());
    body();
    MemoryContextSwitchTo(caller);
    row_memory_.reset();
  }

 private:
  ReturnSetInfo& result_;
  pg::OwnedMemory row_memory_;
  text* cursor_ = nullptr;
  int64 rows_ = 0;
};

class JsonbOutput final : public Output {
 public:
  using Output::Output;
  void open(Relation view) override { json_ = JsonRows(RelationGetDescr(view)); }
  void start_over() override;

 private:
  void put_change(engine::Row row, engine::Weight weight) override;

  JsonRows json_;
};

class RowOutput final : public Output {
 public:
  using Output::Output;
  void open(Relation view) override;

 private:
  void put_change(engine::Row row, engine::Weight weight) override;

  TupleDesc descriptor_ = nullptr;
  Datum* values_ = nullptr;
  bool* nulls_ = nullptr;
};

/// Pairs a step's retraction and insertion of one key into an update.
class KeyedOutput final : public Output {
 public:
  /// `key_names` may be null.
  KeyedOutput(ReturnSetInfo& result, ArrayType* key_names) : Output(result), names_(key_names) {}
  void open(Relation view) override;
  void end_step() override;
  void add_nothing() override;
  void start_over() override;

 private:
  struct Versions {
    std::optional<engine::Row> before;
    std::optional<engine::Row> after;
  };

  void put_change(engine::Row row, engine::Weight weight) override;
  void pair_versions(const engine::Delta& batch);
  void put_versions(const Versions& versions);
  [[noreturn]] void raise_not_unique(engine::Row row) const;

  ArrayType* names_;
  ViewKey key_{};
  engine::Columns key_columns_;
  JsonRows json_;
  JsonRows key_json_;
  engine::RowBuilder builder_;
  std::optional<eval::RowTally> step_;
  /// The rows of one batch of the step, by key.
  engine::RowMap<Versions> pairs_;
};

}  // namespace live_views::subscribe
