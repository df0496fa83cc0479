#pragma once

#include "pg/error.hpp"

namespace live_views::worker {

/// The kinds of error that maintenance tells apart.
enum class Cause : std::uint8_t {
  /// A lock was not free.
  lock,
  /// The work was cancelled because someone waited for one of its locks.
  gave_way,
  /// The work was cancelled because it held up other views, and the slow lane can take it.
  stall,
  timeout,
  /// One of our limits, such as the depth of a recursion. The executor would run on without end.
  limit,
  /// It may pass by itself, like a full disk.
  resources,
  internal,
  /// It stands until the rows or the catalogs change.
  data,
};

struct Failure {
  pg::Error error;
  Cause cause;

  /// Nothing is wrong with the view, and the work can be repeated at once.
  bool is_delay() const { return cause == Cause::lock || cause == Cause::gave_way; }
  bool may_pass() const {
    return cause == Cause::timeout || cause == Cause::resources || cause == Cause::internal;
  }
};

/// For an error of the step under way.
Failure diagnose(const pg::Error& error);

}  // namespace live_views::worker
