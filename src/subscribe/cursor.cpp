#include "subscribe/cursor.hpp"

#include <array>
#include <cinttypes>

extern "C" {
#include "common/hashfn.h"
}

namespace live_views::subscribe {
namespace {

/// Raise this when the bytes in the log, or those of engine::Row, change their meaning.
constexpr uint32 kLogFormat = 1;

struct LossText {
  const char* message;
  const char* detail;
};

constexpr std::array<LossText, 7> kLosses = {{
    {"", ""},
    {"cursor has expired",
     "The changes after it are no longer kept. See live_views.log_retention and "
     "live_views.max_log_size."},
    {"cursor belongs to another view",
     "A view that was dropped and created again is another view."},
    {"cursor belongs to another database",
     "Cursors do not carry over to a restored dump, a copied database or an upgraded cluster."},
    {"cursor belongs to another timeline",
     "Its changes are not in this server's history, as after a failover or a restored backup."},
    {"cursor is from before the view's columns changed",
     "Their names, their types, an enum label or the view's saved settings are not the same."},
    {"cursor is from before this role could read the view",
     "The changes after it may show rows that were not the role's to see."},
}};

}  // namespace

StreamId stream_of(Oid view) {
  const uint64 cluster = GetSystemIdentifier() + kLogFormat;
  return StreamId(hash_bytes_uint32_extended(MyDatabaseId, cluster) << 32 | view);
}

char* format_cursor(const Cursor& cursor) {
  constexpr std::size_t kSize = 64;
  char* text = static_cast<char*>(palloc(kSize));
  std::snprintf(text, kSize, "%016" PRIx64 "-%016" PRIx64 "-%012" PRIx64, uint64(cursor.stream),
                uint64(cursor.step), cursor.shape);
  return text;
}

Cursor parse_cursor(const char* text) {
  uint64 stream = 0;
  uint64 step = 0;
  Shape shape = 0;
  std::sscanf(text, "%16" SCNx64 "-%16" SCNx64 "-%12" SCNx64, &stream, &step, &shape);
  const Cursor cursor{StreamId(stream), Step(step), shape};
  if (strcmp(format_cursor(cursor), text) != 0) {
    ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
            errmsg("malformed cursor \"%.*s\"", pg_mbcliplen(text, strlen(text), 80), text),
            errhint("Pass the cursor of the last row that was returned, or NULL to start."));
  }
  return cursor;
}

Loss check_identity(const Cursor& cursor, Oid view) {
  if (!is_local(cursor.stream)) return Loss::other_database;
  if (view_of(cursor.stream) != view) return Loss::other_view;
  return still_has_shape(view, cursor.shape) ? Loss::none : Loss::other_shape;
}

const char* describe(Loss loss) { return kLosses[std::size_t(loss)].message; }

void raise_loss(Loss loss, const char* subscription) {
  ereport(ERROR, errcode(MAKE_SQLSTATE('L', 'V', '0', '0', '0' + int(loss))),
          subscription == nullptr ? errmsg("%s", describe(loss))
                                  : errmsg("subscription \"%s\" has lost its place: its %s",
                                           subscription, describe(loss)),
          errdetail("%s", kLosses[std::size_t(loss)].detail),
          subscription == nullptr
              ? errhint("Discard your copy of the view, and subscribe without a cursor.")
              : errhint("Discard your copy of the view, and drop and create the subscription."));
}

}  // namespace live_views::subscribe
