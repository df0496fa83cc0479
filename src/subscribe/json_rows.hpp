#pragma once

#include <span>

#include "engine/row.hpp"
#include "pg/postgres.hpp"

extern "C" {
#include "utils/jsonb.h"
}

namespace live_views::subscribe {

/// Gives for a row what to_jsonb gives, but looks at the columns' types only once. Has no
/// destructor, allocates in the current memory context, and may raise and throw.
class JsonRows {
 public:
  JsonRows() = default;
  /// `columns` holds the positions, from 0, of those to show.
  JsonRows(TupleDesc descriptor, const Bitmapset* columns);
  explicit JsonRows(TupleDesc descriptor)
      : JsonRows(descriptor, bms_add_range(nullptr, 0, descriptor->natts - 1)) {}

  /// From now on, a value that to_jsonb refuses becomes a string of its text form. That takes a
  /// subtransaction for each call of to_jsonb.
  void expect_refusals() { expects_refusals_ = true; }

  Datum convert(engine::Row row) const;

 private:
  struct Field {
    const char* name;
    int column;
    Oid type;
    FmgrInfo to_jsonb;
  };

  JsonbValue convert_value(Field& field, engine::Value value) const;

  /// In the order in which jsonb keeps keys.
  std::span<Field> fields_;
  JsonbPair* pairs_ = nullptr;
  bool expects_refusals_ = false;
};

}  // namespace live_views::subscribe
