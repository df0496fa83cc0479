#include "subscribe/outputs.hpp"

#include <array>

#include "eval/datum.hpp"

namespace live_views::subscribe {
namespace {

constexpr NullableDatum kNull{0, true};

NullableDatum present(Datum value) { return {value, false}; }

}  // namespace

void Output::begin_step(const char* cursor) {
  if (cursor_ != nullptr) pfree(cursor_);
  cursor_ = cstring_to_text(cursor);
}

void Output::add(engine::Row row, engine::Weight weight) {
  CHECK_FOR_INTERRUPTS();
  in_row_memory([&] { put_change(row, weight); });
}

void Output::add_nothing() { put({present(Int64GetDatum(0)), kNull}); }

void Output::start_over() {
  tuplestore_clear(result_.setResult);
  rows_ = 0;
}

void Output::put(std::initializer_list<NullableDatum> columns) {
  constexpr std::size_t kMostColumns = 5;
  std::array<Datum, kMostColumns> values{PointerGetDatum(cursor_)};
  std::array<bool, kMostColumns> nulls{};
  std::size_t position = 1;
  for (const NullableDatum column : columns) {
    values[position] = column.value;
    nulls[position++] = column.isnull;
  }
  tuplestore_putvalues(result_.setResult, result_.setDesc, values.data(), nulls.data());
  ++rows_;
}

void JsonbOutput::start_over() {
  Output::start_over();
  json_.expect_refusals();
}

void JsonbOutput::put_change(engine::Row row, engine::Weight weight) {
  put({present(Int64GetDatum(weight)), present(json_.convert(row))});
}

void RowOutput::open(Relation view) {
  descriptor_ = RelationGetDescr(view);
  values_ = static_cast<Datum*>(palloc(descriptor_->natts * sizeof(Datum)));
  nulls_ = static_cast<bool*>(palloc(descriptor_->natts * sizeof(bool)));
}

void RowOutput::put_change(engine::Row row, engine::Weight weight) {
  eval::unpack(row, values_, nulls_);
  const Datum data = HeapTupleGetDatum(heap_form_tuple(descriptor_, values_, nulls_));
  put({present(Int64GetDatum(weight)), present(data)});
}

void KeyedOutput::open(Relation view) {
  key_ = resolve_key(view, names_);
  for (int column = -1; (column = bms_next_member(key_.columns, column)) >= 0;) {
    key_columns_.push_back(column);
  }
  json_ = JsonRows(RelationGetDescr(view));
  key_json_ = JsonRows(RelationGetDescr(view), key_.columns);
  step_.emplace(key_columns_);
}

void KeyedOutput::add_nothing() { put({kNull, kNull, kNull, kNull}); }

void KeyedOutput::start_over() {
  Output::start_over();
  json_.expect_refusals();
  key_json_.expect_refusals();
  step_.emplace(key_columns_);
}

void KeyedOutput::raise_not_unique(engine::Row row) const {
  const Datum key = DirectFunctionCall1(jsonb_out, key_json_.convert(row));
  ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
          errmsg("key %s does not identify one row", DatumGetCString(key)),
          errdetail("It has a null, which the unique index lets repeat, or it was in several rows "
                    "before the index was created."),
          errhint("Create the index with NULLS NOT DISTINCT, or use live_views.subscribe."));
}

void KeyedOutput::put_change(engine::Row row, engine::Weight weight) {
  if (std::abs(weight) > 1) raise_not_unique(row);
  for (int column = -1; (column = bms_next_member(key_.needed, column)) >= 0;) {
    if (row[column].is_null()) raise_not_unique(row);
  }
  // With nothing to pair, as in a snapshot, nothing needs to be held.
  if (weight > 0 && step_->is_unused()) return put_versions({std::nullopt, row});
  step_->add(row, weight);
}

void KeyedOutput::pair_versions(const engine::Delta& batch) {
  // A new table, since walking one costs its capacity and not its size.
  pairs_ = engine::RowMap<Versions>();
  pairs_.reserve(batch.size() / 2);
  for (const auto [row, weight] : batch) {
    Versions& versions = pairs_[engine::OwnedRow(builder_.project(row, key_columns_))];
    std::optional<engine::Row>& version = weight < 0 ? versions.before : versions.after;
    if (version || std::abs(weight) > 1) raise_not_unique(row);
    version = row;
  }
}

void KeyedOutput::put_versions(const Versions& versions) {
  const auto& [before, after] = versions;
  const char* operation = !before ? "insert" : after ? "update" : "delete";
  put({present(CStringGetTextDatum(operation)),
       present(key_json_.convert(after ? *after : *before)),
       before ? present(json_.convert(*before)) : kNull,
       after ? present(json_.convert(*after)) : kNull});
}

void KeyedOutput::end_step() {
  if (step_->is_unused()) return;
  // Deletes first: a key that goes from 1.0 to 1.00 is one key to most consumers.
  for (const bool deletes : {true, false}) {
    step_->for_each_batch([&](const engine::Delta& batch) {
      pair_versions(batch);
      for (const auto& entry : pairs_) {
        if (entry.second.after.has_value() == deletes) continue;
        CHECK_FOR_INTERRUPTS();
        in_row_memory([&] { put_versions(entry.second); });
      }
    });
  }
  step_->clear();
}

}  // namespace live_views::subscribe
