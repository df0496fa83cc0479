#pragma once

// Datums as the engine's values. A value has one form whatever its storage was: small integers are
// sign-extended, and variable-length values are flat, uncompressed and have a four-byte header.

#include "engine/row.hpp"
#include "pg/postgres.hpp"

namespace live_views::eval {

/// How a type's values are passed.
struct Storage {
  int16 length;
  bool by_value;

  /// May raise.
  static Storage of(Oid type) {
    Storage storage{};
    get_typlenbyval(type, &storage.length, &storage.by_value);
    return storage;
  }
  static Storage of(const FormData_pg_attribute* column) {
    return {column->attlen, column->attbyval};
  }
};

/// May raise, and may allocate in the current memory context: the value can point there.
inline engine::Value to_value(Datum datum, bool is_null, Storage storage) {
  using engine::Value;
  if (is_null) return Value::null();
  if (storage.by_value) {
    switch (storage.length) {
      case 1: return Value::of_integer(static_cast<int8>(datum));
      case 2: return Value::of_integer(static_cast<int16>(datum));
      case 4: return Value::of_integer(static_cast<int32>(datum));
      default: return Value::of_word(datum);
    }
  }
  auto* pointer = DatumGetPointer(datum);
  if (storage.length > 0) return Value::of_bytes(pointer, storage.length);
  if (storage.length == -2) return Value::of_bytes(pointer, strlen(pointer) + 1);
  auto* flat = reinterpret_cast<varlena*>(pointer);
  if (VARATT_IS_EXTENDED(flat)) flat = detoast_attr(flat);
  return Value::of_bytes(flat, VARSIZE(flat));
}

/// Points into the value's row, and must not be modified.
inline Datum to_datum(engine::Value value) { return value.word(); }

/// Fills a slot's arrays from a row.
inline void unpack(engine::Row row, Datum* values, bool* nulls) {
  for (std::size_t column = 0; column < row.columns(); ++column) {
    const engine::Value value = row[column];
    values[column] = to_datum(value);
    nulls[column] = value.is_null();
  }
}

}  // namespace live_views::eval
