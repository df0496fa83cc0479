#pragma once

#include "pg/guard.hpp"
#include "read/standby_notices.hpp"
#include "worker/step/step.hpp"

namespace live_views::worker {

/// Tells standbys when a view's stored rows stop following its tables, and when they do again.
/// Loads and waits for locks are only lag, and are not told.
class NoticeKeeper {
 public:
  explicit NoticeKeeper(Oid view) : view_(view) {}

  /// Once the view has finished the step. If the notice cannot be stored now, a later step will.
  void update(Step& step, const shared::ViewStatus& status, const pg::Error* error,
              bool inner_has_notice);

  bool has_notice() const { return notice_.has_value(); }
  bool is_stored() const { return is_stored_; }

 private:
  Oid view_;
  std::optional<read::StandbyNotice> notice_;
  /// Whether `notice_` has taken over from what an earlier worker left.
  bool is_known_ = false;
  bool is_stored_ = false;
};

/// The same for all views of a database whose workers cannot run. Takes a transaction. May raise.
void store_notices_for_all_views(const shared::Failure& failure);

}  // namespace live_views::worker
