#pragma once

#include "subscribe/change_log.hpp"
#include "subscribe/outputs.hpp"

namespace live_views::subscribe {

/// Makes sure that the view is being logged, and that its stored rows are fresh. Returns with the
/// view locked, and with the cursor that the active snapshot, which the caller must pop, sees last.
/// `statement` is as for `wait_for_bell`. May raise.
Cursor start_reading(Oid view, EState* statement);

struct Request {
  Oid view;
  EState* statement;
  std::optional<Cursor> after;
  /// The one that `after` belongs to, or null.
  const char* subscription;
  /// Return the view's rows, as of `after` if there is one, and not changes.
  bool snapshot;
  TimestampTz deadline;
  int64 max_rows;
};

/// One call of `subscribe`.
class Reader {
 public:
  Reader(const Request& request, Output& output) : request_(request), output_(output) {}

  /// May raise, and may throw.
  void run();

 private:
  /// These run with the view locked and a new snapshot active.
  void return_snapshot(const Cursor& cursor);
  /// Throws, and never raises.
  void return_rows_at(const Cursor& cursor);
  void return_changes(const Cursor& after);
  void return_nothing(Step step);
  void check_cursor(const Cursor& cursor) const;
  /// Moves a cursor past empty steps, and returns whether changes follow.
  static bool skip_to_changes(Cursor& after);
  void begin_step(Step step);

  template <class Body>
  void with_output(Body body);

  const Request& request_;
  Output& output_;
  Shape shape_ = 0;
};

}  // namespace live_views::subscribe
