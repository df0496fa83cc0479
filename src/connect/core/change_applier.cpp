#include "connect/core/change_applier.hpp"

#include <algorithm>
#include <utility>

#include "connect/format/unavailable.hpp"

namespace live_views::connect {
namespace {

bool has_key_changed(const Loader& loader, const Fields& before, const Fields& after) {
  for (const Field& old_value : before) {
    const Field* new_value = find_field(after, old_value.name);
    if (old_value.kind == Kind::kNull || !new_value || new_value->text == old_value.text) continue;
    for (const std::string& column : loader.key()) {
      if (fold_name(column) == fold_name(old_value.name)) return true;
    }
  }
  return false;
}

}  // namespace

void ChangeApplier::put(const Fields& row, std::string_view json, const Message& message) {
  if (!document_) return loader_.put(message.with(row));
  whole_.assign({{*document_, json, Kind::kText}});
  std::string folded = fold_name(*document_);
  for (const Field& field : row) {
    if (fold_name(field.name) != folded) whole_.push_back(field);
  }
  loader_.put(message.with(whole_));
}

void ChangeApplier::put_flattened(Fields& row, std::string_view json, const Message& message) {
  const Field* mark = find_field(row, kDeletionMark);
  if (mark && !loader_.table().match(mark->name)) {
    if (mark->text == "true") return loader_.erase(message.with(row));
    row.erase(row.begin() + (mark - row.data()));
  }
  put_changed(row, json, message, false);
}

void ChangeApplier::apply(const Fields& event, const ConnectJson& reader, const Message& message) {
  std::optional<std::string> last_deletion = std::exchange(deletion_origin_, std::nullopt);
  const Field* operation = find_field(event, "op");
  if (!operation) throw BadRecord("not a Debezium change event: it has no field \"op\"");
  std::string_view op = operation->text;
  if (op != "c" && op != "r" && op != "u" && op != "d") {
    throw BadRecord("cannot apply a change event whose operation is " + excerpt(op));
  }
  const Field* before = find_field(event, "before");
  const Field* after = find_field(event, "after");
  const Field* source = find_field(event, "source");
  std::string_view origin = source ? source->text : "";
  const Fields none;
  const Fields& old_row = before && before->kind != Kind::kNull
                              ? before_.read(before->text, reader.schema_of("before"))
                              : none;
  if (op == "d") {
    deletion_origin_ = origin;
    return loader_.erase_and_remember(message.with(old_row));
  }
  if (!after) throw BadRecord("the change event has no field \"after\"");
  Fields& row = after_.read(after->text, reader.schema_of("after"));
  bool has_new_key = has_key_changed(loader_, old_row, row);
  if (has_new_key) loader_.erase_and_remember(message.with(old_row));
  // A change of key may also come as two events, which have one place in the upstream's log.
  put_changed(row, after->text, message, has_new_key || (op == "c" && last_deletion == origin));
}

void ChangeApplier::put_changed(Fields& row, std::string_view json, const Message& message,
                                bool has_moved) {
  bool is_whole = true;
  for (Field& field : row) {
    if (!is_unavailable(field)) continue;
    field.kind = Kind::kUnchanged;
    is_whole = false;
  }
  if (is_whole) return put(row, json, message);
  cli::Result stored = has_moved ? loader_.take_erased_row() : cli::Result(nullptr);
  if (stored.rows() == 0 && document_) {
    stored = loader_.stored_row(message.with(row));
    if (stored.rows() == 0) throw BadRecord(kNoStoredRow);
  }
  if (stored.rows() == 0) return put(row, json, message);
  put(row, complete(row, json, stored), message);
}

std::string ChangeApplier::complete(Fields& row, std::string_view json,
                                    const cli::Result& stored) const {
  const Table& table = loader_.table();
  std::string document;
  if (document_) {
    JsonReader old_reader;
    JsonReader new_reader;
    int column = table.index_of(*document_);
    const Fields& old_members =
        old_reader.read(stored.is_null(0, column) ? "{}" : stored.at(0, column));
    Fields& members = new_reader.read(json);
    for (Field& member : members) {
      const Field* field = find_field(row, member.name);
      if (!field || field->kind != Kind::kUnchanged) continue;
      const Field* old_member = find_field(old_members, member.name);
      if (!old_member) {
        throw BadRecord("neither the record nor the stored document has a value for " +
                        excerpt(member.name));
      }
      member = *old_member;
    }
    append_json_object(document, members);
  }
  for (Field& field : row) {
    if (field.kind != Kind::kUnchanged) continue;
    if (std::optional<std::size_t> column = table.match(field.name)) {
      field = {field.name, stored.at(0, *column),
               stored.is_null(0, *column) ? Kind::kNull : Kind::kText};
    }
  }
  return document;
}

}  // namespace live_views::connect
