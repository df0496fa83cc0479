#pragma once

// All of these may raise.

#include "subscribe/shape.hpp"

namespace live_views::subscribe {

/// One view of one database: a hash of the cluster, the database and the log's format, then the
/// view's OID. So what was copied from elsewhere is never taken for our own.
using StreamId = int64;
/// When a step's changes were logged. Rises strictly within a stream.
using Step = TimestampTz;

StreamId stream_of(Oid view);
inline Oid view_of(StreamId stream) { return Oid(stream); }
inline bool is_local(StreamId stream) { return stream == stream_of(view_of(stream)); }

struct Cursor {
  StreamId stream;
  Step step;
  Shape shape;
};

char* format_cursor(const Cursor& cursor);
Cursor parse_cursor(const char* text);

/// Why a stream cannot go on from a cursor. Their SQLSTATEs are LV001 and onwards.
enum class Loss : uint8 {
  none,
  expired,
  other_view,
  other_database,
  other_timeline,
  other_shape,
  not_admitted
};

/// What can be told without the log.
Loss check_identity(const Cursor& cursor, Oid view);
const char* describe(Loss loss);
/// `subscription` is the name of the one whose cursor it was, or null.
[[noreturn]] void raise_loss(Loss loss, const char* subscription);

}  // namespace live_views::subscribe
