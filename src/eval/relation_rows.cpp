#include "eval/relation_rows.hpp"

#include <numeric>
#include <optional>

#include "catalog/run_query.hpp"

namespace live_views::eval {
namespace {

std::vector<AttrNumber> all_columns(TupleDesc descriptor) {
  std::vector<AttrNumber> columns(descriptor->natts);
  std::iota(columns.begin(), columns.end(), 1);
  return columns;
}

struct RowReceiver : DestReceiver {
  std::optional<TuplePacker> packer;
  engine::RowBuilder builder;
  const std::function<void(engine::Row)>& visit;
  pg::OwnedMemory row_memory;

  explicit RowReceiver(const std::function<void(engine::Row)>& visitor)
      : DestReceiver{receive, start, ignore, ignore, DestNone}, visit(visitor) {}

  static void start(DestReceiver* receiver, int /*operation*/, TupleDesc descriptor) {
    pg::entry([&] { static_cast<RowReceiver*>(receiver)->packer.emplace(descriptor); });
  }

  static bool receive(TupleTableSlot* tuple, DestReceiver* receiver) {
    auto& self = *static_cast<RowReceiver*>(receiver);
    const MemoryContext caller = MemoryContextSwitchTo(self.row_memory.get());
    pg::entry([&] { self.visit(self.packer->pack(tuple, self.builder)); });
    MemoryContextSwitchTo(caller);
    self.row_memory.reset();
    return true;
  }

  static void ignore(DestReceiver* /*receiver*/) {}
};

}  // namespace

TuplePacker::TuplePacker(TupleDesc descriptor, const std::vector<AttrNumber>& columns, Oid relation,
                         const Prefixes& prefixes)
    : relation_(relation) {
  for (const AttrNumber column : columns) {
    const int index = column - 1;
    columns_.push_back(
        {index,
         index < 0 ? Storage{sizeof(Oid), true} : Storage::of(TupleDescAttr(descriptor, index)),
         prefixes.empty() ? std::nullopt : prefixes[columns_.size()]});
    last_column_ = std::max<int>(last_column_, column);
  }
  if (std::ranges::any_of(columns, [](AttrNumber column) { return column < 0; })) return;
  offsets_.resize(last_column_);
  for (int index = 0; index < last_column_; ++index) {
    const FormData_pg_attribute* column = TupleDescAttr(descriptor, index);
    attributes_.push_back({column->attlen, att_align_nominal(1, column->attalign)});
    if (column->attlen < 0 || std::cmp_less(fixed_attributes_, index)) continue;
    offsets_[fixed_attributes_++] = att_align_nominal(fixed_bytes_, column->attalign);
    fixed_bytes_ = offsets_[index] + column->attlen;
  }
}

TuplePacker::TuplePacker(TupleDesc descriptor)
    : TuplePacker(descriptor, all_columns(descriptor), InvalidOid) {}

inline void TuplePacker::find_offsets(const char* data) const {
  std::size_t offset = fixed_bytes_;
  std::size_t* next = offsets_.data() + fixed_attributes_;
  for (const auto [length, alignment] : std::span(attributes_).subspan(fixed_attributes_)) {
    // A value with a short header is not aligned, and unlike padding does not start with zero.
    if (length != -1 || data[offset] == 0) offset = TYPEALIGN(alignment, offset);
    *next++ = offset;
    offset = att_addlength_pointer(offset, length, data + offset);
  }
}

template <class Writer>
[[gnu::always_inline]] inline void TuplePacker::add(Writer& writer, const Column& column,
                                                    Datum datum, bool is_null) {
  if (column.storage.length == -1 && !is_null) {
    const char* stored = DatumGetPointer(datum);
    if (VARATT_IS_SHORT(stored) && !VARATT_IS_EXTERNAL(stored)) {
      const std::size_t size = VARSIZE_SHORT(stored) - VARHDRSZ_SHORT;
      char* flat = writer.add_bytes(VARHDRSZ + size);
      SET_VARSIZE(flat, VARHDRSZ + size);
      std::memcpy(flat + VARHDRSZ, stored + VARHDRSZ_SHORT, size);
      return;
    }
    // This reads and expands only as much of a TOASTed value as it needs.
    if (column.prefix && VARATT_IS_EXTENDED(stored)) {
      datum =
          DirectFunctionCall3(text_substr, datum, Int32GetDatum(1), Int32GetDatum(*column.prefix));
    }
  }
  writer.add(to_value(datum, is_null, column.storage));
}

engine::Row TuplePacker::pack(TupleTableSlot* tuple, engine::RowBuilder& builder) const {
  slot_getsomeattrs(tuple, last_column_);
  return builder.build(columns_.size(), [&](auto& writer) {
    for (const Column& column : columns_) {
      if (column.index < 0) {
        add(writer, column, ObjectIdGetDatum(relation_), false);
      } else {
        add(writer, column, tuple->tts_values[column.index], tuple->tts_isnull[column.index]);
      }
    }
  });
}

engine::Row TuplePacker::pack(HeapTuple tuple, TupleTableSlot* slot,
                              engine::RowBuilder& builder) const {
  const HeapTupleHeader header = tuple->t_data;
  if (attributes_.empty() || HeapTupleHasNulls(tuple) ||
      static_cast<int>(HeapTupleHeaderGetNatts(header)) < last_column_) {
    return pack(ExecStoreHeapTuple(tuple, slot, false), builder);
  }
  const char* data = reinterpret_cast<char*>(header) + header->t_hoff;
  find_offsets(data);
  return builder.build(columns_.size(), [&](auto& writer) {
    for (const Column& column : columns_) {
      const auto [length, by_value] = column.storage;
      add(writer, column, fetch_att(data + offsets_[column.index], by_value, length), false);
    }
  });
}

void query_rows(const catalog::Inputs& inputs, int cursor_options,
                const std::function<void(engine::Row)>& visit) {
  RowReceiver receiver(visit);
  pg::call([&] { catalog::run_query(inputs, inputs.query, &receiver, cursor_options); });
}

}  // namespace live_views::eval
