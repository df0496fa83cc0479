// Takes up a view whose stored rows are known to be right, with as little reading as possible.

#include "shared/vouchers.hpp"
#include "worker/view/view.hpp"

namespace live_views::worker {

void View::look_for_voucher() {
  const std::optional<shared::Voucher> voucher = shared::find_voucher(oid_);
  has_voucher_ = voucher && voucher->fingerprint == definition_->fingerprint();
  if (!has_voucher_) return shared::discard_voucher(oid_);
  // Failing rows are counted as they are loaded.
  if (dataflow_ && voucher->has_no_failing_rows) dataflow_->defer_loads();
}

/// The tables are followed, so the changes that come after this step's snapshot will be seen.
void View::use_voucher(const Step& step) {
  has_voucher_ = shared::find_voucher(oid_).has_value();
  if (!has_voucher_) {
    if (dataflow_) dataflow_->stop_deferring_loads();
    return;
  }
  status_.live_clock = step.clock;
  if (dataflow_) {
    // This cuts the step's slice of the load short, so that the view is live at once.
    if (!std::exchange(bridged_, true)) shared::own_lane->request_step();
    if (dataflow_->defers_loads()) {
      if (!dataflow_->skip_deferred_loads()) return;
      stored_->assume_right();
    }
  } else {
    stale_ = false;
  }
  has_voucher_ = false;
  shared::discard_voucher(oid_);
}

}  // namespace live_views::worker
