#pragma once

#include "connect/core/loader.hpp"
#include "connect/format/connect_json.hpp"

namespace live_views::connect {

/// One line of a file, message of a topic, or element of a request.
struct Message {
  std::string_view stream;
  std::int64_t position = 0;
  std::string_view raw;
  /// What the source knows beside the content, such as `_offset`.
  Fields extras;
  /// In Kafka Connect's form, if it does not come with the content.
  const Json* schema = nullptr;

  Record with(const Fields& fields) const { return {fields, extras, stream, position, raw}; }
};

/// The field by which a flattened row tells that it stands for a deletion.
constexpr std::string_view kDeletionMark = "__deleted";

/// Hands records to a loader: plain ones, Debezium's change events, and the rows that were
/// taken out of such events. Everything here throws BadRecord.
///
/// Debezium leaves out a large value that an update did not touch. Such a row keeps its stored
/// value, or after a change of key that of the row which was deleted just before.
class ChangeApplier {
 public:
  /// `document` is the column for the whole of each object.
  ChangeApplier(Loader& loader, std::optional<std::string> document)
      : loader_(loader), document_(std::move(document)) {}

  /// `json` is the text of the row, and is only needed for a document.
  void put(const Fields& row, std::string_view json, const Message& message);
  /// The same for a row that may come from Debezium.
  void put_flattened(Fields& row, std::string_view json, const Message& message);
  /// `event` is what `reader` has just read.
  void apply(const Fields& event, const ConnectJson& reader, const Message& message);

 private:
  void put_changed(Fields& row, std::string_view json, const Message& message, bool has_moved);
  /// Takes the row's missing values from a stored row, and returns its document with them.
  std::string complete(Fields& row, std::string_view json, const cli::Result& stored) const;

  Loader& loader_;
  std::optional<std::string> document_;
  ConnectJson before_;
  ConnectJson after_;
  Fields whole_;
  std::optional<std::string> deletion_origin_;  // the `source` of the last event, if it deleted
};

}  // namespace live_views::connect
