#include "subscribe/change_log.hpp"

#include "subscribe/grantees.hpp"
#include "subscribe/streams.hpp"

namespace live_views::subscribe {
namespace {

enum LogColumn {
  kStream,
  kStep,
  kPreviousStep,
  kBytesBefore,
  kPart,
  kGrantees,
  kChanges,
  kLogColumns
};

/// The changes and the grantees that fill a page, and need no TOAST.
constexpr std::size_t kPartBytes = BLCKSZ - 128;
/// What a part takes in the heap and the index, beside its changes.
constexpr int64 kPartOverhead = 100;

StringInfoData empty_bytea() {
  StringInfoData buffer;
  initStringInfo(&buffer);
  buffer.len = VARHDRSZ;
  return buffer;
}

}  // namespace

bool LogPart::is_empty() const { return toast_raw_datum_size(changes) == VARHDRSZ; }

std::span<engine::Word> LogPart::copy_changes() const {
  auto* stored = reinterpret_cast<varlena*>(DatumGetPointer(changes));
  varlena* flat = pg_detoast_datum_packed(stored);
  const std::size_t size = VARSIZE_ANY_EXHDR(flat);
  // The copy is aligned for the values in it, as the stored bytes are not.
  auto* words = static_cast<engine::Word*>(memcpy(palloc(size), VARDATA_ANY(flat), size));
  if (flat != stored) pfree(flat);
  return {words, size / sizeof(engine::Word)};
}

LogPart ChangeLog::unpack(HeapTuple row) const {
  std::array<Datum, kLogColumns> values{};
  std::array<bool, kLogColumns> nulls{};
  heap_deform_tuple(row, RelationGetDescr(table_.get()), values.data(), nulls.data());
  const int64 before = DatumGetInt64(values[kBytesBefore]);
  return {.stream = DatumGetInt64(values[kStream]),
          .step = DatumGetInt64(values[kStep]),
          .previous_step = DatumGetInt64(values[kPreviousStep]),
          .bytes_before = before,
          .bytes_after = before + kPartOverhead +
                         int64(toast_raw_datum_size(values[kGrantees]) +
                               toast_raw_datum_size(values[kChanges])),
          .part = DatumGetInt32(values[kPart]),
          .grantees = reinterpret_cast<const bytea*>(DatumGetPointer(values[kGrantees])),
          .changes = values[kChanges],
          .tid = row->t_self};
}

std::optional<LogPart> ChangeLog::last(StreamId stream) const {
  ScanKeyData condition;
  ScanKeyInit(&condition, 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(stream));
  std::optional<LogPart> found;
  table_.scan({&condition, 1}, snapshot_, BackwardScanDirection, [&](HeapTuple row) {
    found = unpack(row);
    found->grantees = DatumGetByteaPCopy(PointerGetDatum(found->grantees));
    return false;
  });
  return found;
}

std::optional<LogPart> ChangeLog::first_after(StreamId stream, Step step) const {
  std::optional<LogPart> found;
  for_each_after(stream, step, [&](const LogPart& part) {
    found = part;
    return false;
  });
  return found;
}

std::optional<StreamId> ChangeLog::stream_before(std::optional<StreamId> stream) const {
  ScanKeyData condition;
  ScanKeyInit(&condition, 1, BTLessStrategyNumber, F_INT8LT, Int64GetDatum(stream.value_or(0)));
  std::optional<StreamId> found;
  table_.scan({&condition, stream ? 1U : 0U}, snapshot_, BackwardScanDirection, [&](HeapTuple row) {
    found = unpack(row).stream;
    return false;
  });
  return found;
}

Loss ChangeLog::check_continuity(StreamId stream, Step step) const {
  if (const std::optional<LogPart> next = first_after(stream, step)) {
    if (next->previous_step == step) return next->part == 0 ? Loss::none : Loss::expired;
    const std::optional<LogPart> oldest = first_after(stream, 0);
    return oldest && oldest->step <= step ? Loss::other_timeline : Loss::expired;
  }
  const std::optional<LogPart> newest = last(stream);
  if (!newest) return Loss::expired;
  // A standby may have yet to replay the step.
  return newest->step == step || RecoveryInProgress() ? Loss::none : Loss::other_timeline;
}

Loss ChangeLog::check(const Cursor& cursor, Oid view, Oid role) const {
  Loss loss = check_identity(cursor, view);
  if (loss == Loss::none) loss = check_continuity(cursor.stream, cursor.step);
  if (loss != Loss::none) return loss;
  const std::optional<LogPart> newest = last(cursor.stream);
  // A standby that is behind the cursor may also be behind the grant, and has nothing to show.
  if (!newest || newest->step < cursor.step) return Loss::none;
  return admits(newest->grantees, role, cursor.step) ? Loss::none : Loss::not_admitted;
}

void ChangeLog::insert(LogPart& part, StringInfo changes) const {
  SET_VARSIZE(changes->data, changes->len);
  const std::array<Datum, kLogColumns> values = {
      Int64GetDatum(part.stream),       Int64GetDatum(part.step), Int64GetDatum(part.previous_step),
      Int64GetDatum(part.bytes_before), Int32GetDatum(part.part), PointerGetDatum(part.grantees),
      PointerGetDatum(changes->data)};
  table_.insert(values);
  part.bytes_before += kPartOverhead + VARSIZE(part.grantees) + changes->len;
  ++part.part;
  changes->len = VARHDRSZ;
}

bool ChangeLog::start(StreamId stream) const {
  if (const std::optional<LogPart> newest = last(stream)) {
    const bytea* grantees = current_grantees(view_of(stream), newest->grantees, newest->step);
    if (datumIsEqual(PointerGetDatum(grantees), PointerGetDatum(newest->grantees), false, -1))
      return false;
    static const engine::Delta no_changes;
    append(*newest, no_changes);
    return true;
  }
  ++log_starts();
  LogPart part{};
  part.stream = stream;
  part.step = part.previous_step = GetCurrentTimestamp();
  part.grantees = current_grantees(view_of(stream), nullptr, part.step);
  StringInfoData nothing = empty_bytea();
  insert(part, &nothing);
  return true;
}

template <class ForEachBatch>
Step ChangeLog::append_batches(const LogPart& last, ForEachBatch for_each_batch) const {
  LogPart part{};
  part.stream = last.stream;
  part.step = std::max(GetCurrentTimestamp(), last.step + 1);
  part.previous_step = last.step;
  part.bytes_before = last.bytes_after;
  part.grantees = current_grantees(view_of(last.stream), last.grantees, part.step);
  const std::size_t room = kPartBytes - std::min<std::size_t>(VARSIZE(part.grantees), BLCKSZ / 2);
  StringInfoData buffer = empty_bytea();
  for (const bool retractions : {true, false}) {
    for_each_batch([&](const engine::Delta& changes) {
      for (const auto [row, weight] : changes) {
        if ((weight < 0) != retractions) continue;
        const std::span words = row.words();
        if (buffer.len > VARHDRSZ && buffer.len + sizeof(weight) + words.size_bytes() > room) {
          CHECK_FOR_INTERRUPTS();
          insert(part, &buffer);
        }
        appendBinaryStringInfoNT(&buffer, reinterpret_cast<const char*>(&weight), sizeof(weight));
        appendBinaryStringInfoNT(&buffer, reinterpret_cast<const char*>(words.data()),
                                 words.size_bytes());
      }
    });
  }
  insert(part, &buffer);
  pfree(buffer.data);
  return part.step;
}

Step ChangeLog::append(const LogPart& last, const engine::Delta& changes) const {
  return append_batches(last, [&](auto visit) { visit(changes); });
}

Step ChangeLog::append(const LogPart& last, eval::RowTally& changes) const {
  return append_batches(last, [&](auto visit) { changes.for_each_batch(visit); });
}

void ChangeLog::erase(StreamId stream) const {
  for_each_after(stream, 0, [&](const LogPart& part) {
    remove(part);
    return true;
  });
}

}  // namespace live_views::subscribe
